// Where in the console we are: the parts of the address after `#/`.

import { path } from "./api.js";
import { Signal } from "./signal.js";

const parts = () => location.hash.slice(2).split("/").map(decoded);

export const route = new Signal(parts());
addEventListener("hashchange", () => route.set(parts()));

/** A template tag that makes an address within the console. */
export const to = (strings, ...values) => `#/${path(strings, ...values)}`;

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
