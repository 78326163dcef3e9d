// Talks to the server. The token travels only in a header, so another site has no cookie to ride on.
import { useEffect, useLayoutEffect, useRef, useState } from "./view.js";

const KEY = "selfmod-token";
const SILENCE_MS = 40_000; // The server sends a comment every 15 s.
const listeners = new Set();

const tell = (event) => [...listeners].forEach((listener) => listener(event));
const address = (path) => new URL(`../api${path}`, location.href);
export const token = () => sessionStorage.getItem(KEY);

export async function signIn(value) {
  await request("GET", "/folder", undefined, value);
  sessionStorage.setItem(KEY, value);
  tell({ type: "token" });
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  tell({ type: "token" });
}

/** A path under one agent. Each part is escaped, and an object at the end is the query. */
export function at(...parts) {
  const query = typeof parts.at(-1) === "object" ? `?${new URLSearchParams(parts.pop())}` : "";
  return `/agents/${parts.map(encodeURIComponent).join("/")}${query}`;
}

/** JSON in which a long integer, such as an id among a call's arguments, is written back with all its digits. */
export function parseExactly(text) {
  const rounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, context) => (rounded(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value));
}

export async function request(method, path, body, bearer = token()) {
  const headers = { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(address(path), { method, headers, body: body && JSON.stringify(body), credentials: "omit" });
  } catch {
    throw Object.assign(new Error("The server does not answer. Check that selfmod serve is running."), { status: 0 });
  }
  const parse = (text) => (text.includes('"arguments":{') ? parseExactly(text) : JSON.parse(text));
  const data = await response.text().then(parse).catch(() => null);
  if (response.status === 401 && token()) signOut();
  if (method !== "GET") tell({ type: "stored" });
  if (response.ok) return data;
  const message = data?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const post = (path, body = {}) => request("POST", path, body);

/** Calls `listener` with each live event. */
export function useEvents(listener) {
  const latest = useRef();
  latest.current = listener;
  useLayoutEffect(() => {
    const each = (event) => latest.current(event);
    listeners.add(each);
    return () => listeners.delete(each);
  }, []);
}

const STALE = new Set(["ready", "stored", "agents", "started", "tool_called", "tool_returned", "changed", "finished"]);

/** What a path holds, read again whenever it may have changed. What was read stays while the server is away. */
export function useData(path, { live = true } = {}) {
  const [state, setState] = useState({});
  const reload = useRef();
  useLayoutEffect(() => {
    let [current, reading, again] = [true, false, false];
    reload.current = async () => {
      if (reading) return void (again = true);
      [reading, again] = [true, false];
      try {
        const data = await request("GET", path);
        if (current) setState({ data, path });
      } catch (error) {
        const passing = error.status === 0 || error.status >= 500;
        if (current) setState((old) => ({ path, error, data: passing && old.path === path ? old.data : undefined }));
      }
      await new Promise((resolve) => setTimeout(resolve, 150)); // A busy agent must not turn into a flood of reads.
      reading = false;
      if (again && current) reload.current();
    };
    reload.current();
    return () => (current = false);
  }, [path]);
  useEvents(({ type }) => (live ? STALE.has(type) : type === "ready" && state.error) && reload.current());
  return { ...state, reload: () => reload.current() };
}

/** Keeps the event stream open, and says whether it is "connecting", "live" or "lost". */
export function useConnection() {
  const [state, setState] = useState("connecting");
  useEffect(() => {
    let controller, retry;
    async function connect(failures = 0) {
      clearTimeout(retry);
      controller?.abort();
      if (document.hidden) return; // A browser allows six connections to a host, so hidden tabs give theirs up.
      const mine = (controller = new AbortController());
      await readEvents(mine.signal, (event) => {
        if (event.type === "ready") failures = 0, setState("live");
        tell(event);
      }).catch(() => {});
      if (mine.signal.aborted) return;
      setState("lost");
      retry = setTimeout(connect, Math.min(500 * 2 ** failures, 5000), failures + 1);
    }
    const now = () => connect();
    now();
    document.addEventListener("visibilitychange", now);
    return () => {
      document.removeEventListener("visibilitychange", now);
      clearTimeout(retry);
      controller?.abort();
    };
  }, []);
  return state;
}

async function readEvents(signal, onEvent) {
  const response = await fetch(address("/events"), { headers: { Authorization: `Bearer ${token()}` }, signal });
  if (response.status === 401) signOut();
  if (!response.ok) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(silence));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)));
  }
}
