// The box in which a message is written.

import { newKey } from "../lib/api.js";
import { html, useEffect, useMemo, useRef, useState } from "../lib/dom.js";
import { useAction } from "./controls.js";

const drafts = new Map();
const hasKeyboard = matchMedia("(pointer: fine)");

/**
 * `ways` maps each button's label to `send(text, key)`; Enter takes the last, Alt+Enter the first.
 * The text stays until it is accepted, and keeps its key, so sending it again cannot double it.
 */
export function Composer({ name, placeholder, ways, above, children }) {
  const [text, setText] = useState(drafts.get(name) ?? "");
  const key = useMemo(newKey, [text, placeholder]);
  const box = useRef(null);
  const labels = Object.keys(ways);

  function edit(value) {
    drafts.set(name, value);
    setText(value);
  }
  const [send, busy] = useAction(async (label) => {
    if (!text.trim()) return;
    await ways[label](text, key);
    edit(drafts.get(name).replace(text, "")); // more may have been typed meanwhile
  });
  function pressed(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard.matches)
      return;
    event.preventDefault();
    send(labels.at(event.altKey ? 0 : -1));
  }
  useEffect(() => {
    if (above || (hasKeyboard.matches && document.activeElement.matches("main, body")))
      box.current.focus();
  }, [above?.key]);

  return html`<div class="composer">
    ${above}
    <textarea ref=${box} rows="1" aria-label="Message" placeholder=${placeholder} value=${text}
      onInput=${(event) => edit(event.target.value)} onKeyDown=${pressed}></textarea>
    <div class="actions">
      ${children}
      ${labels.map(
        (label) =>
          html`<button key=${label} class=${label === labels.at(-1) ? "primary" : ""}
            aria-busy=${busy}
            onClick=${() => send(label)}>${label}</button>`,
      )}
    </div>
  </div>`;
}
