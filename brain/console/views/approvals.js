// Approvals: exactly what a device asks to do, and the answer.

import { path, post } from "../lib/api.js";
import { html, useLayoutEffect, useState } from "../lib/dom.js";
import { capital, count } from "../lib/format.js";
import { to } from "../lib/route.js";
import { Button, CommandLine, Field, Form, Opener, toast } from "../parts/controls.js";
import { Empty, Facts, Loaded, Page, Time } from "../parts/layout.js";
import { State } from "../parts/state.js";
import { Diff, Exact } from "../parts/text.js";

const SETTLE_MS = 700;

export const Approvals = ({ approvals }) =>
  html`<${Page} title="Approvals">
    <${Loaded} poll=${approvals}>
      ${(pending) =>
        pending.length > 0
          ? pending.map(
              (approval, place) =>
                html`<${Approval} key=${approval.id} approval=${approval} place=${place} />`,
            )
          : html`<${Empty} icon="shield" title="Nothing is waiting for you">
              When a job needs more than its device allows, the device asks here first.
            <//>`}
    <//>
  <//>`;

function Approval({ approval, place }) {
  const { id, device, session, details } = approval;
  const isSettled = useSettled(place);
  const decide = async (body, said) => {
    await post(path`approvals/${id}`, body);
    toast(said);
  };
  return html`<article class="card stack approval">
    <div class="row">
      <h2 class="grow">${device} asks</h2>
      ${details.escalate && html`<${State} of="warning" words="Outside the sandbox" />`}
      ${approval.tainted && html`<${State} of="warning" words="From a stranger's text" />`}
    </div>
    <p><${Exact} text=${approval.reason} /></p>
    <${Facts} of=${factsOf(details)} />
    ${
      approval.needs_signature &&
      html`
      <p>${device} accepts only signed approvals. Run this where your key is:</p>
      <${CommandLine} text="longarm approvals approve ${id}" />
    `
    }
    <div class="row">
      <p class="row byline grow">
        <span>Expires <${Time} at=${approval.expires_at} /></span>
        ${session && html`<a href=${to`sessions/${session}`}>Its session</a>`}
      </p>
      <${Opener} label="Deny" title="Deny this action?">
        ${() =>
          html`<${Form} action=${({ reason }) => decide({ decision: "deny", reason }, "Denied.")}
            submit="Deny" tone="danger">
            <${Field} label="Reason" hint="Optional. The model reads it.">
              <input name="reason" maxlength="2000" autofocus />
            <//>
          <//>`}
      <//>
      ${
        !approval.needs_signature &&
        html`<${Button} class="primary" disabled=${!isSettled}
          action=${() => decide({ decision: "approve" }, "Approved.")}>Approve<//>`
      }
    </div>
  </article>`;
}

/** A card that has just slid under the pointer must not take the click meant for another. */
function useSettled(place) {
  const [settledAt, settle] = useState(null);
  useLayoutEffect(() => {
    const timer = setTimeout(() => settle(place), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [place]);
  return settledAt === place;
}

/** Every field of the action, known to this page or not, but for the hashes of files once read. */
function factsOf({ cwd, escalate, with_context, ...kinds }) {
  const facts = { Folder: cwd ? value(cwd) : "The device's first root" };
  for (const [kind, { seen, ...fields }] of Object.entries(kinds)) {
    if (kind !== "command") facts.Action = kind;
    const { old = "", new: now = "", ...others } = fields;
    for (const [name, given] of Object.entries(kind === "edit" ? others : fields))
      facts[capital(name)] = value(given);
    if (kind === "edit") facts.Change = html`<${Diff} before=${old} after=${now} as=${Exact} />`;
  }
  return facts;
}

function value(given) {
  const text = typeof given === "string" ? given : JSON.stringify(given);
  const lines = text.split("\n").length;
  return html`
    ${lines > 1 && html`<span class="faint">${count(lines, "line")}</span>`}
    <pre class="literal"><${Exact} text=${text} /></pre>
  `;
}
