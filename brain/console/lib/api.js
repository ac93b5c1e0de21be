// Requests to the API, and what they reveal about the connection and the sign-in.

import { Signal } from "./signal.js";

const KEY = "longarm-key";
const TIMEOUT_MS = 30_000;

export const signedIn = new Signal(localStorage.getItem(KEY) !== null);
export const reachable = new Signal(true);
/** Counts what may have changed the server's lists, so that views load them again at once. */
export const changes = new Signal(0);
export const changed = () => changes.set(changes.value + 1);

addEventListener("storage", () => signedIn.set(localStorage.getItem(KEY) !== null));

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
    /** Whether trying again may help. */
    this.passing = [0, 502, 503, 504].includes(status);
  }
}

/** A template tag. Each value stays one segment of the path, whatever it holds. */
export const path = (strings, ...values) => String.raw(strings, ...values.map(encodeURIComponent));

export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function request(method, route, { query = {}, body, key, signal } = {}) {
  const headers = { "Longarm-Key": localStorage.getItem(KEY) ?? "" };
  if (body) headers["Content-Type"] = "application/json";
  if (key) headers["Idempotency-Key"] = key;
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
    signal: signal ?? AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => null);
  const error = response?.ok ? null : await failure(response);
  if (!signal?.aborted) reachable.set(!error?.passing);
  if (error?.status === 401) signedIn.set(false);
  if (error) throw error;
  return response;
}

async function failure(response) {
  if (!response) return new ApiError(0, "Longarm cannot be reached. Check that it is running.");
  const problem = await response.json().catch(() => ({}));
  return new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

export const get = async (route, query) => (await request("GET", route, { query })).json();
export const list = async (route, query) => (await get(route, query)).items;

export async function write(method, route, options) {
  const response = await request(method, route, options);
  changed();
  return response.status === 204 ? null : response.json();
}

export const post = (route, body = {}, key = newKey()) => write("POST", route, { body, key });

export async function signIn(code) {
  localStorage.setItem(KEY, (await post("console/sign-in", { code })).key);
  signedIn.set(true);
}

export async function signOut() {
  await request("DELETE", "console/sign-in");
  localStorage.removeItem(KEY);
  signedIn.set(false);
}
