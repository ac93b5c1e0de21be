// The frame of a view, and the small pieces that every view uses.

import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { Icon } from "./icon.js";

export function Header({ title, back, children }) {
  useEffect(() => {
    document.title = `${title} · Longarm`;
  }, [title]);
  return html`<header class="header">
    ${back && html`<a class="back" href=${back} aria-label="Back"><${Icon} name="back" /></a>`}
    <h1>${title}</h1>
    <div class="actions">${children}</div>
  </header>`;
}

export const Page = ({ actions, children, ...header }) => html`
  <${Header} ...${header}>${actions}<//>
  <div class="scroll" tabindex="0"><div class="page">${children}</div></div>
`;

export const Section = ({ title, actions, children }) =>
  html`<section>
    <div class="row"><h2 class="grow">${title}</h2>${actions}</div>
    ${children}
  </section>`;

export const Empty = ({ icon, title, children }) =>
  html`<div class="empty">
    ${icon && html`<${Icon} name=${icon} />`}
    <strong>${title}</strong>
    <p>${children}</p>
  </div>`;

/** Calls its child with a poll's data. The shell says when the connection is lost. */
export function Loaded({ poll: { data, error }, children }) {
  if (error && !error.passing) return html`<p class="problem" role="alert">${error.message}</p>`;
  return data ? children(data) : html`<p class="loading">Loading…</p>`;
}

export const Time = ({ at }) =>
  html`<time datetime=${at} title=${new Date(at).toLocaleString()}>${relative(at)}</time>`;

/** Names and values. One with no value is left out. */
export const Facts = ({ of }) =>
  html`<dl class="facts">
    ${Object.entries(of).map(
      ([name, value]) =>
        Boolean(value) && html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`,
    )}
  </dl>`;

/** Its content is built only while it is open. It follows `open` until the user chooses. */
export function Fold({ summary, open = false, class: kind = "", children }) {
  const [chosen, choose] = useState(null);
  const isOpen = chosen ?? open;
  const toggle = (event) => {
    event.preventDefault();
    choose(!isOpen);
  };
  return html`<details class="fold ${kind}" open=${isOpen}>
    <summary onClick=${toggle}>${summary}</summary>
    ${isOpen && html`<div class="folded">${children()}</div>`}
  </details>`;
}

/** Scrolls with its growing end, until the reader scrolls up or opens something. Earlier
 * content comes in above without moving what is being read. */
export function Following({ label, class: kind = "", children }) {
  const box = useRef(null);
  const place = useRef({ atEnd: true, top: 0, below: 0 }).current;

  useLayoutEffect(() => {
    const scroller = box.current;
    const observer = new ResizeObserver(() => {
      if (place.atEnd || place.below) scroller.scrollTop = scroller.scrollHeight - place.below;
      place.below = 0;
    });
    observer.observe(scroller);
    observer.observe(scroller.firstChild);
    return () => observer.disconnect();
  }, []);

  function scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = box.current;
    if (scrollHeight - scrollTop - clientHeight < 24) place.atEnd = true;
    else if (scrollTop < place.top) place.atEnd = false;
    place.top = scrollTop;
  }
  const clicked = (event) => {
    if (event.target.closest("summary, .earlier")) place.atEnd = false;
    if (event.target.closest(".earlier"))
      place.below = box.current.scrollHeight - box.current.scrollTop;
  };

  return html`<div class="scroll ${kind}" ref=${box} tabindex="0" role="group" aria-label=${label}
    onScroll=${scrolled} onClickCapture=${clicked}><div class="flow">${children}</div></div>`;
}

/** For a list of the newest items: how many to ask for, and the button that asks for more. */
export function useLimit(step = 50, most = 1000) {
  const [limit, setLimit] = useState(step);
  const more = (length) =>
    length >= limit &&
    limit < most &&
    html`<button class="quiet earlier" onClick=${() => setLimit(Math.min(most, limit * 2))}>
      Show earlier
    </button>`;
  return [limit, more];
}
