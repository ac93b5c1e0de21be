// The Router's rules and notes.

import { list, path, write } from "../lib/api.js";
import { html } from "../lib/dom.js";
import { readable } from "../lib/format.js";
import { usePoll } from "../lib/poll.js";
import { Button, Confirm, Field, Form, Opener } from "../parts/controls.js";
import { Empty, Loaded, Section, Time } from "../parts/layout.js";
import { State } from "../parts/state.js";

export const Rules = () =>
  html`<${Memory} kind="rule" title="Standing instructions">
    A rule tells the Router what to do with a kind of trigger, such as
    “When CI fails on main, find out why.”
  <//>`;

export const Notes = () =>
  html`<${Memory} kind="note" title="What the Router remembers">
    Ask Longarm to remember something, or add a note yourself.
  <//>`;

const change = (method, kind, name, body) => write(method, path`${kind}s/${name}`, { body });

/** The children explain an empty list. */
function Memory({ kind, title, children }) {
  const poll = usePoll(() => list(`${kind}s`), [kind]);
  return html`<${Section} title=${title} actions=${html`<${Editor} kind=${kind} />`}>
    <${Loaded} poll=${poll}>
      ${(entries) =>
        entries.length === 0
          ? html`<${Empty} title="No ${kind}s yet">${children}<//>`
          : html`<ul class="rows">
              ${entries.map((entry) =>
                html`<${Entry} key=${entry.name} kind=${kind} entry=${entry} />`)}
            </ul>`}
    <//>
  <//>`;
}

function Entry({ kind, entry }) {
  const { name, enabled, observe } = entry;
  const set = (body, label) =>
    html`<${Button} class="quiet" action=${() => change("PUT", kind, name, body)}>${label}<//>`;
  return html`<li class="stack tight">
    <div class="row">
      <h3 class="grow">${name}</h3>
      ${kind === "rule" && html`<${State} of=${!enabled ? "off" : observe ? "observing" : "on"} />`}
    </div>
    <p class="written">${readable(entry.text)}</p>
    <div class="row byline">
      <span class="grow wide-only"><${Time} at=${entry.updated_at} /></span>
      ${enabled && set({ observe: !observe }, observe ? "Let it act" : "Only observe")}
      ${kind === "rule" && set({ enabled: !enabled }, enabled ? "Turn off" : "Turn on")}
      <${Editor} kind=${kind} entry=${entry} />
      <${Confirm} label="Remove" title="Remove this ${kind}?"
        action=${() => change("DELETE", kind, name)}>
        The Router forgets “${name}”.
      <//>
    </div>
  </li>`;
}

function Editor({ kind, entry }) {
  const title = entry ? `Edit “${entry.name}”` : `Add a ${kind}`;
  const form = (close) =>
    html`<${Form} submit="Save" action=${({ name = entry.name, text }) =>
      change("PUT", kind, name.trim(), { text }).then(close)}>
      ${
        !entry &&
        html`<${Field} label="Name"
          hint="Letters, digits, spaces, dots and dashes. A name in use is replaced.">
        <input name="name" required autofocus maxlength="64"
          pattern="[\\p{L}\\p{N}_][\\p{L}\\p{N}_ .\\-]*" />
      <//>`
      }
      <${Field} label="Text">
        <textarea name="text" required rows="5" maxlength="4000"
          defaultValue=${entry?.text}></textarea>
      <//>
    <//>`;
  return html`<${Opener} class=${entry ? "quiet" : ""} label=${entry ? "Edit" : title}
    title=${title}>${form}<//>`;
}
