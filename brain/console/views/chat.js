// Chat: the owner's conversation with the Router, and the live tasks beside it.

import { changed, get, list, path, post } from "../lib/api.js";
import { html, useState } from "../lib/dom.js";
import { count, oneLine, spent } from "../lib/format.js";
import { useWhileVisible } from "../lib/live.js";
import { usePoll } from "../lib/poll.js";
import { to } from "../lib/route.js";
import { follow } from "../lib/stream.js";
import { Composer } from "../parts/composer.js";
import { Button, toast } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Empty, Following, Header, Loaded, Time, useLimit } from "../parts/layout.js";
import { Markdown } from "../parts/markdown.js";
import { State, Waits } from "../parts/state.js";
import { LatestReport, StopTask, TaskState, liveTasks } from "../parts/task.js";

const CONVERSATION = "chat";
const TASKS_SHOWN = 20;

export function Chat() {
  const [limit, earlier] = useLimit();
  const [target, setTarget] = useState(null);
  const [showsTasks, showTasks] = useState(false);
  const talk = usePoll(() => conversation(limit), [limit], 2);
  const tasks = usePoll(liveTasks, [], 2).data ?? [];
  const router = useRouter(talk.data?.router);
  const aim = (chosen) => {
    setTarget(chosen);
    showTasks(false);
  };

  const messages = ({ said, length }) => html`
    ${earlier(length)}
    ${
      said.length === 0 &&
      html`<${Empty} icon="chat" title="What needs doing?">
      Ask in your own words. Longarm starts a task on one of your devices, even one that is asleep,
      and answers here.
    <//>`
    }
    <div class="stack" role="log">
      ${said.map((message) => html`<${Message} key=${message.id} message=${message} aim=${aim} />`)}
    </div>
    <${RouterState} router=${router} />
  `;

  return html`
    <${Header} title="Chat">
      <button class="narrow-only" aria-pressed=${showsTasks}
        onClick=${() => showTasks(!showsTasks)}>
        ${count(tasks.length, "live task")}
      </button>
    <//>
    <div class="split ${showsTasks ? "aside-first" : ""}">
      <div class="column">
        <${Following} label="Conversation"><${Loaded} poll=${talk}>${messages}<//><//>
        <${ChatComposer} target=${target} aim=${aim} />
      </div>
      <aside class="scroll stack" aria-label="Live tasks" tabindex="0">
        <h2>Live tasks</h2>
        ${tasks.length === 0 &&
        html`<p class="faint">None just now. Work that you ask for appears here.</p>`}
        ${tasks.slice(0, TASKS_SHOWN).map(
          (task) => html`<${LiveTask} key=${task.id} task=${task} aim=${aim} />`
        )}
        ${tasks.length > TASKS_SHOWN && html`<a href="#/tasks">All ${tasks.length} live tasks</a>`}
      </aside>
    </div>
  `;
}

/** Both sides, back to the moment from which neither has a gap. */
async function conversation(limit) {
  const query = { channel: "api", newest: true, limit };
  const [routers, ...sides] = await Promise.all([
    list("routers"),
    list("triggers", query),
    list("replies", query),
  ]);
  const time = (message) => Date.parse(message.created_at);
  const from = Math.max(
    0,
    ...sides.filter((side) => side.length === limit).map((side) => time(side[0])),
  );
  return {
    said: sides
      .flat()
      .filter((message) => time(message) >= from)
      .sort((a, b) => time(a) - time(b)),
    length: Math.max(...sides.map((side) => side.length)),
    router: routers.find((router) => router.name === "main")?.session,
  };
}

/** Follows the Router's session, whose every result may be a reply or a new task. */
function useRouter(session) {
  const [state, setState] = useState({});
  function hear(type, data) {
    if (type === "status") setState((before) => ({ ...before, ...data }));
    if (type === "attempt.failed") setState((before) => ({ ...before, trouble: data.data.error }));
    if (type === "assistant.message") setState((before) => ({ ...before, trouble: null }));
    if (type === "tool.result" || type === "turn.ended") changed();
  }
  useWhileVisible(
    async (signal) => {
      if (!session) return;
      // Without the stream the conversation is still polled, and that reports any fault.
      await get(path`sessions/${session}`)
        .then(({ seq }) => follow(session, seq, hear, signal))
        .catch(() => setState({}));
    },
    [session],
  );
  return { session, ...state };
}

function RouterState({ router: { session, status = "idle", paused, trouble } }) {
  if (status === "idle") return null;
  const action = (verb, label, body) =>
    html`<${Button} class="quiet" action=${() => post(path`sessions/${session}/${verb}`, body)}>
      ${label}
    <//>`;
  return html`<p class="row">
    <${State} of=${paused ? "paused" : "thinking"} />
    ${paused ? action("resume", "Resume") : action("cancel", "Cancel", { keep_inbox: true })}
    <span class="faint grow">${paused ?? (trouble && `Trying again: ${oneLine(trouble)}`)}</span>
  </p>`;
}

function Message({ message, aim }) {
  const { text, created_at: at, thread, tasks } = message;
  if (tasks) {
    return html`<div class="mine">
      <div class="bubble"><${Markdown} text=${text} /></div>
      <p class="row byline">
        ${tasks.map((id) => html`<a href=${to`tasks/${id}`}>
          ${message.outcome === "started" ? "Started a task" : "Went to a task"}
        </a>`)}
        ${message.route === "dropped" && html`<span>${message.why}</span>`}
        <${Time} at=${at} />
      </p>
    </div>`;
  }
  return html`<div class="theirs ${message.author === "router" ? "" : "by-code"}">
    <${Markdown} text=${text} />
    <p class="row byline">
      <${Time} at=${at} />
      <button class="quiet" onClick=${() => aim({ thread, about: text })}>Reply</button>
    </p>
  </div>`;
}

function LiveTask({ task, aim }) {
  const isBlocked = task.state === "blocked";
  // An answer belongs in the conversation, unless the question was asked on an outside channel.
  const where =
    isBlocked && !task.thread.includes(":") ? { thread: task.thread } : { session: task.session };
  return html`<article class="card stack tight">
    <h3><a href=${to`tasks/${task.id}`}>${task.title}</a></h3>
    <p><${TaskState} task=${task} /></p>
    ${task.activity && html`<${Waits} activity=${task.activity} most=${2} />`}
    <${LatestReport} task=${task} />
    <div class="row byline">
      <span class="grow">${spent(task.tokens, task.cost)}</span>
      ${
        task.state !== "queued" &&
        html`<button class="quiet" onClick=${() => aim({ ...where, about: task.title })}>
        ${isBlocked ? "Answer" : "Steer"}
      </button>`
      }
      <${StopTask} task=${task} />
    </div>
  </article>`;
}

/** A message goes to the Router, on a new thread or in reply to one, or else straight to a task. */
function ChatComposer({ target, aim }) {
  const toRouter = async (text, key) => {
    await post("triggers", { text, thread: target?.thread, conversation: CONVERSATION }, key);
    aim(null);
  };
  const toTask = (kind, said) => async (text, key) => {
    await post(path`sessions/${target.session}/messages`, { text, kind }, key);
    toast(said);
    aim(null);
  };
  const ways = target?.session
    ? {
        Queue: toTask("followup", "Queued. The task reads it when its turn ends."),
        Steer: toTask("steer", "Sent. The task reads it at its next step."),
      }
    : { Send: toRouter };
  const above =
    target &&
    html`<p class="row target" key=${target.session ?? target.thread}>
      <span class="grow">
        ${target.session ? "To the task" : "In reply to"}: ${oneLine(target.about)}
      </span>
      <button class="quiet" aria-label="Write a new message instead" onClick=${() => aim(null)}>
        <${Icon} name="cross" />
      </button>
    </p>`;
  return html`<${Composer} name="chat"
    placeholder=${target?.session ? "Tell the task" : "Message Longarm"}
    ways=${ways} above=${above} />`;
}
