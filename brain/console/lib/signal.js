// A value that lives outside any component, and redraws those that use it.

import { useLayoutEffect, useState } from "./dom.js";

export class Signal {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** Returns the function that stops listening. */
  listen(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useSignal(signal) {
  const [, setSeen] = useState(signal.value);
  useLayoutEffect(() => signal.listen(setSeen), [signal]);
  return signal.value;
}

export const visible = new Signal(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));
