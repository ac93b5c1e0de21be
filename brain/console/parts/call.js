// One tool call in a timeline: its arguments, its output while it runs, and its result.

import { get, path } from "../lib/api.js";
import { html, useMemo } from "../lib/dom.js";
import { oneLine } from "../lib/format.js";
import { usePoll } from "../lib/poll.js";
import { to } from "../lib/route.js";
import { Fold, Following } from "./layout.js";
import { Markdown } from "./markdown.js";
import { State, stateOfWait } from "./state.js";
import { Diff, Output } from "./text.js";

const MAIN = ["command", "pattern", "path", "url", "query", "job", "code", "summary", "text"];
const PICTURES = /^image\/(png|jpeg|gif|webp)$/;
const isText = (value) => typeof value === "string";

export function Call({ call, waiting }) {
  const { name, work, result } = call;
  const given = useMemo(() => parsed(call.arguments), [call.arguments]);
  const main = MAIN.map((field) => given[field]).find(isText);
  const wait = waiting.find(({ job }) => job === work?.id);
  const isLive = name === "bash" && wait?.state === "running" && wait.online;
  const change = changeOf(name, given);
  const summary = html`
    <${State} of=${wait ? stateOfWait(wait) : stateOf(result)} iconOnly />
    <strong>${oneLine(name, 40)}</strong>
    <code class="grow">${oneLine(main ?? call.arguments)}</code>
    <span class="faint">${work?.device}</span>
  `;
  const isSaidInSummary = Object.keys(given).length === 1 && main && main === oneLine(main, 40);
  const body = () => html`
    ${
      change
        ? html`<${Diff} ...${change} />`
        : !isSaidInSummary && html`<${Output} text=${spelledOut(given) || call.arguments} />`
    }
    ${call.calls.map(
      (inner, index) => html`<${Call} key=${index} call=${inner} waiting=${waiting} />`
    )}
    ${work?.kind === "child" &&
    html`<p><a href=${to`sessions/${work.id}`}>Open the subagent's session</a></p>`}
    ${isLive
      ? html`<${LiveOutput} job=${work.id} />`
      : result && html`<${Result} result=${result} />`}
  `;
  return html`
    <${Fold} class="call" summary=${summary}
      open=${Boolean(isLive || (name === "edit" && change))}>${body}<//>
    ${result?.concludes &&
    html`<${Markdown} text=${isText(given.summary) ? given.summary : result.text} />`}
  `;
}

const stateOf = (result) => (!result ? "running" : result.is_error ? "error" : "done");

/** A model's arguments may be anything, even nested too deeply to be written out again. */
function parsed(text) {
  try {
    const value = JSON.parse(text);
    return JSON.stringify(value).startsWith("{") ? value : {};
  } catch {
    return {};
  }
}

function changeOf(name, { old, new: now, content }) {
  if (name === "edit" && isText(old) && isText(now)) return { before: old, after: now };
  return name === "write" && isText(content) ? { before: "", after: content.trimEnd() } : null;
}

const spelledOut = (given) =>
  Object.entries(given)
    .map(([field, value]) => `${field}: ${isText(value) ? value : JSON.stringify(value)}`)
    .join("\n");

const Result = ({ result: { text, images = [] } }) => html`
  <${Output} text=${text} />
  ${images
    .filter((image) => PICTURES.test(image.media_type))
    .map(
      (image) =>
        html`<img alt="What the tool returned"
          src="data:${image.media_type};base64,${image.data}" />`,
    )}
`;

export function LiveOutput({ job }) {
  const { data, error } = usePoll(() => get(path`jobs/${job}/output`), [job], 2);
  if (!data?.text) return html`<p class="faint">${error?.message ?? "No output yet."}</p>`;
  return html`<${Following} class="tail" label="Live output"><${Output} text=${data.text} /><//>`;
}
