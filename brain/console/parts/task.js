// What Chat, Tasks and a task's own page all say about a task.

import { get, list, path, post } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { oneLine, readable } from "../lib/format.js";
import { Confirm } from "./controls.js";
import { Icon } from "./icon.js";
import { Markdown } from "./markdown.js";
import { State } from "./state.js";

const MAX_WATCHED = 20;

/** The live tasks. The first few that run also have their session's `activity`. */
export async function liveTasks() {
  const tasks = await list("tasks", { live: true, limit: 1000 });
  const running = tasks.filter((task) => task.state === "running").slice(0, MAX_WATCHED);
  await Promise.all(
    running.map(async (task) => (task.activity = await get(path`sessions/${task.session}`))),
  );
  return tasks;
}

export function TaskState({ task: { state, place, waits, activity } }) {
  if (place) return html`<${State} of="queued" words="Queued, number ${place}" />`;
  const doing = activity?.status === "idle" ? null : activity?.status;
  return html`<${State} of=${state === "running" ? (doing ?? waits ?? state) : state} />`;
}

/** Its first paragraph. */
export function LatestReport({ task }) {
  const summary = task.reports.at(-1)?.summary.trim();
  return summary && html`<${Markdown} text=${oneLine(summary.split("\n\n")[0], 300)} />`;
}

export function Caveats({ task }) {
  const caveats = [...new Set(task.reports.flatMap((report) => report.caveats))];
  return caveats.map(
    (caveat) =>
      html`<p class="caveat">
        <${Icon} name="warning" /><span class="unseen">Caveat: </span>${readable(caveat)}
      </p>`,
  );
}

export const StopTask = ({ task, class: kind }) =>
  html`<${Confirm} label="Stop" title="Stop this task?" class=${kind}
    action=${() => post(path`tasks/${task.id}/stop`)}>
    “${task.title}” ends, and so do its jobs and subagents.
    What it has already changed stays changed.
  <//>`;
