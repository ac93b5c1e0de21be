// Other people's text, shown as text: output to read, an action to approve, and a change to a file.

import { html, useMemo, useState } from "../lib/dom.js";
import { count, readable, spelt } from "../lib/format.js";

const SHOWN_AT_FIRST = 70_000;
const MAX_MARKS = 5000;
const HIDDEN = /((?:(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

export function Output({ text }) {
  const [whole, setWhole] = useState(false);
  const left = whole ? 0 : text.length - SHOWN_AT_FIRST;
  const shown = useMemo(
    () => readable(whole ? text : text.slice(0, SHOWN_AT_FIRST)).trimEnd(),
    [text, whole],
  );
  return html`
    <pre class="output" tabindex="0">${shown}</pre>
    ${
      left > 0 &&
      html`<button class="quiet" onClick=${() => setWhole(true)}>
      Show ${count(left, "more character")}
    </button>`
    }
  `;
}

/** Nothing is dropped, reordered or cut short, and every invisible character is named. */
export function Exact({ text }) {
  return useMemo(() => {
    const pieces = text.split(HIDDEN);
    const shown = pieces.map((piece, index) => {
      if (index % 2 === 0) return piece;
      const names = [...piece].map((character) => `<${spelt(character)}>`).join("");
      return pieces.length > MAX_MARKS ? names : html`<mark>${names}</mark>`;
    });
    return html`<span class="exact">${shown}</span>`;
  }, [text]);
}

/** One of Longarm's own sentences, which put commands between backticks. */
export const Sentence = ({ text }) =>
  readable(text)
    .split(/`([^`\n]+)`/)
    .map((piece, index) => (index % 2 ? html`<code>${piece}</code>` : piece));

const Readable = ({ text }) => readable(text);

/** The lines that both sides begin and end with are context; all between them is the change. */
export function Diff({ before, after, as: Text = Readable }) {
  const [old, now] = [before, after].map((text) => (text ? text.split("\n") : []));
  const most = Math.min(old.length, now.length);
  let head = 0;
  let tail = 0;
  while (head < most && old[head] === now[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const block = (Tag, sign, lines) =>
    lines.length > 0 &&
    html`<${Tag}><${Text} text=${lines.map((line) => `${sign} ${line}`).join("\n")} /><//>`;
  return html`<pre class="diff" tabindex="0">${[
    block("span", " ", old.slice(0, head)),
    block("del", "-", old.slice(head, old.length - tail)),
    block("ins", "+", now.slice(head, now.length - tail)),
    block("span", " ", old.slice(old.length - tail, old.at(-1) ? undefined : -1)),
  ]}</pre>`;
}
