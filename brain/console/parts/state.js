// States, each with its own words, shape and colour, so that no two kinds of wait look alike.

import { html } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { to } from "../lib/route.js";
import { Icon } from "./icon.js";

const DEVICE = ["away", "moon", "Waiting for a device"];
const APPROVAL = ["asking", "shield", "Needs approval"];
const RUNNING = ["busy", "spinner", "Running"];
const GOOD = ["good", "check"];
const BAD = ["bad", "cross"];
// Tone, icon, and words unless the state's name will do.
const LOOKS = {
  idle: ["plain", "dot"],
  queued: ["plain", "queue"],
  thinking: ["thinking", "spark"],
  stopping: ["thinking", "spark", "Finishing"],
  sent: ["busy", "spinner", "Starting"],
  running: RUNNING,
  running_tool: RUNNING,
  device: DEVICE,
  waiting_device: DEVICE,
  approval: APPROVAL,
  waiting_approval: APPROVAL,
  asking: APPROVAL,
  timer: ["plain", "clock", "Waiting for a timer"],
  blocked: ["question", "question", "Needs an answer"],
  paused: ["bad", "pause"],
  online: ["good", "dot"],
  on: ["good", "dot"],
  offline: ["away", "moon"],
  done: GOOD,
  completed: GOOD,
  ok: [...GOOD, "OK"],
  failed: BAD,
  error: BAD,
  denied: BAD,
  fault: BAD,
  warning: ["asking", "warning"],
  unknown: ["asking", "warning"],
  budget: ["asking", "warning", "Budget used up"],
  max_tokens: ["asking", "warning", "Cut off at the output limit"],
};

export function State({ of, words, iconOnly = false }) {
  const [tone, icon, usual = capital(of)] = LOOKS[of] ?? ["plain", "dash"];
  return html`<span class="${iconOnly ? "mark" : "state"} ${tone}">
    <${Icon} name=${icon} /><span class=${iconOnly ? "unseen" : ""}>${words ?? usual}</span>
  </span>`;
}

export const stateOfWait = (wait) =>
  wait.approval ? "asking" : wait.online ? wait.state : "device";

/** A session that rests while a job of its own carries on is shown as that job is. */
export const stateOfActivity = ({ status, waiting }) =>
  status === "idle" && waiting.length > 0 ? stateOfWait(waiting[0]) : status;

/** The open jobs of a session: what each is, and what holds it up. */
export function Waits({ activity, most = 5 }) {
  const more = activity.waiting.length - most;
  return html`
    ${activity.paused && html`<p class="wait bad">${activity.paused}</p>`}
    ${activity.waiting.slice(0, most).map((wait) => html`<${Wait} key=${wait.job} wait=${wait} />`)}
    ${more > 0 && html`<p class="faint">and ${more} more</p>`}
  `;
}

function Wait({ wait }) {
  const device = html`<a href=${to`devices/${wait.device}`}>${wait.device}</a>`;
  const said = (tone, words) =>
    html`<p class="wait ${tone}"><code>${wait.label}</code>${words}</p>`;
  if (wait.approval) {
    return said(
      "asking",
      html`<span>${wait.device} asks first. <a href="#/approvals">Review</a></span>`,
    );
  }
  if (!wait.online) {
    const then = wait.state === "running" ? "The result comes" : "This runs";
    return said("away", html`<span>${device} is offline. ${then} when it is back.</span>`);
  }
  const doing = wait.state === "queued" ? "Queued" : "Running";
  return said(
    "busy",
    html`<span>${doing} on ${device}${wait.detached && ", in the background"}</span>`,
  );
}
