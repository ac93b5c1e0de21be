// Folds a session's events into the entries that its timeline shows.
// An event's data leaves out every field that has its default value.

export class Timeline {
  seq = 0;
  entries = [];
  /** The latest plan and ledgers, by title. */
  ledgers = new Map();
  /** The ids of the inputs that have left the inbox. */
  inputs = new Set();
  /** The reply that is being streamed: for each kind, its text and its length in code points. */
  draft = null;
  #turns = 0;
  #steps = 0;
  #step = null;
  #calls = new Map();

  apply({ seq, type, time, data }) {
    this.seq = seq;
    this.draft = null;
    const add = (kind, fields) =>
      this.entries[this.entries.push({ kind, seq, time, ...fields }) - 1];
    // `key` and `at` only place a ledger in the model's history.
    const ledger = (title, { key, at, ...fields }) =>
      this.ledgers.set(title, add("ledger", { title, fields }));

    switch (type) {
      case "session.configured":
        return add("notice", { text: `Model: ${data.model}` });
      case "session.forked":
        return add("fork", data);
      case "turn.started":
        return add("turn", { number: ++this.#turns });
      case "user.message":
        this.inputs.add(data.input);
        return add("message", { source: "user", ...data });
      case "inputs.dropped":
        for (const message of data.messages) this.inputs.add(message.input);
        return add("dropped", data);
      case "step.started":
        this.#step = add("step", { number: ++this.#steps, attempts: [], calls: [], end: seq });
        return;
      case "attempt.failed":
        return this.#step.attempts.push(data);
      case "history.compacted":
        return Object.assign(this.#step, { summary: data.summary });
      case "assistant.message":
        return Object.assign(this.#step, {
          reply: data,
          calls: this.#open(data.tool_calls),
          end: seq,
        });
      case "subcall.made":
        return this.#calls.get(data.call_id)?.calls.push(...this.#open(data.calls));
      case "work.started":
        return this.#update(data.call_id, { work: data.work });
      case "subcall.answered":
        return this.#update(data.result.call_id, { result: data.result });
      case "tool.result":
        this.#step.end = seq;
        return this.#update(data.call_id, { result: data });
      case "note.set":
        if (data.key !== "plan") return;
        return data.value ? ledger("Plan", data.value) : this.ledgers.delete("Plan");
      case "ledger.task":
        return ledger("Task ledger", data);
      case "ledger.progress":
        return ledger("Progress ledger", data);
      case "turn.ended":
        return add("ending", data);
    }
  }

  /** A piece that was lost with a connection shows as an ellipsis until the reply is logged. */
  stream({ kind, offset, text }) {
    const part = ((this.draft ??= {})[kind] ??= { text: "", length: 0 });
    if (offset === 0) part.text = "";
    else if (offset !== part.length) part.text += " … ";
    part.text += text;
    part.length = offset + [...text].length;
  }

  #open(calls) {
    return calls.map((made) => {
      const call = { ...made, calls: [] };
      this.#calls.set(call.id, call);
      return call;
    });
  }

  #update(id, fields) {
    Object.assign(this.#calls.get(id) ?? {}, fields);
  }
}
