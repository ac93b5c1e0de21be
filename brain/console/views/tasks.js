// Tasks: the live ones and the ended ones, and one task's own page.

import { get, list, path } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { dotted, spent } from "../lib/format.js";
import { usePoll } from "../lib/poll.js";
import { to } from "../lib/route.js";
import { Empty, Facts, Loaded, Page, Section, Time, useLimit } from "../parts/layout.js";
import { Markdown } from "../parts/markdown.js";
import { State, Waits } from "../parts/state.js";
import { Caveats, LatestReport, StopTask, TaskState, liveTasks } from "../parts/task.js";
import { Session } from "./session.js";

export function Tasks() {
  const [limit, earlier] = useLimit();
  const poll = usePoll(
    () => Promise.all([liveTasks(), list("tasks", { newest: true, limit })]),
    [limit],
  );
  const group = (title, tasks) =>
    tasks.length > 0 &&
    html`<${Section} title=${title}>
      <ul class="rows">${tasks.map((task) => html`<${Row} key=${task.id} task=${task} />`)}</ul>
    <//>`;
  return html`<${Page} title="Tasks">
    <${Loaded} poll=${poll}>
      ${([live, newest]) => html`
        ${
          newest.length === 0 &&
          html`<${Empty} icon="tasks" title="No tasks yet">
          Ask for something in <a href="#/chat">Chat</a>, and the Router starts a task for it.
        <//>`
        }
        ${group("Live", live)}
        ${group("Ended", newest.filter((task) => task.ended_at).reverse())}
        ${earlier(newest.length)}
      `}
    <//>
  <//>`;
}

function Row({ task }) {
  return html`<li class="stack tight">
    <div class="row">
      <h3 class="grow"><a href=${to`tasks/${task.id}`}>${task.title}</a></h3>
      <${TaskState} task=${task} />
    </div>
    <${LatestReport} task=${task} />
    ${task.activity && html`<${Waits} activity=${task.activity} />`}
    <${Caveats} task=${task} />
    <div class="row byline">
      <span class="grow">
        <${Time} at=${task.ended_at ?? task.created_at} />${" · "}
        ${dotted(spent(task.tokens, task.cost), task.silent && "speculative", threadsOf(task))}
      </span>
      ${!task.ended_at && html`<${StopTask} task=${task} />`}
    </div>
  </li>`;
}

/** The names that the API makes up for the threads of a chat mean nothing to a reader. */
const threadsOf = (task) =>
  [
    ...new Set(task.threads.map((thread) => (/^chat_[0-9a-f]+$/.test(thread) ? "chat" : thread))),
  ].join(", ");

export function Task({ id }) {
  const poll = usePoll(() => get(path`tasks/${id}`), [id]);
  const task = poll.data;
  if (!task) return html`<${Page} title="Task" back="#/tasks"><${Loaded} poll=${poll} /><//>`;
  const report = ({ state, summary, created_at: at }) =>
    html`<div class="stack tight">
      <p class="row byline"><${State} of=${state} /><${Time} at=${at} /></p>
      <${Markdown} text=${summary} />
    </div>`;
  const about = html`
    <${Section} title="Task" actions=${!task.ended_at && html`<${StopTask} task=${task} />`}>
      <${Facts} of=${{
        State: html`<${TaskState} task=${task} />`,
        Threads: threadsOf(task),
        Worktree: task.worktree,
        "In all": spent(task.tokens, task.cost)
      }} />
      <${Markdown} text=${task.brief} />
      <${Caveats} task=${task} />
    <//>
    ${task.reports.length > 0 && html`<${Section} title="Reports">${task.reports.map(report)}<//>`}
  `;
  return html`<${Session} id=${task.session} title=${task.title} back="#/tasks" about=${about} />`;
}
