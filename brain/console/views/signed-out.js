// What a browser that is not signed in sees.

import { html } from "../lib/dom.js";
import { CommandLine } from "../parts/controls.js";
import { Sentence } from "../parts/text.js";

export const SignedOut = ({ problem }) =>
  html`<main class="welcome stack">
    <img src="console/icon.svg" alt="" />
    <h1>Sign in to Longarm</h1>
    ${problem && html`<p class="problem" role="alert"><${Sentence} text=${problem} /></p>`}
    <p class="faint">
      Run this in a terminal, and open the link that it prints. A link works once.
    </p>
    <${CommandLine} text="longarm console" />
  </main>`;
