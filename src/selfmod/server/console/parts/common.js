// The small pieces that most pages are made of.
import { html, useId, useLayoutEffect, useRef, useState } from "../view.js";

const ICONS = {
  agents: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4l3 2",
  approvals: "M12 3l7 3v6c0 4-3 7.5-7 9-4-1.5-7-5-7-9V6zM9 12l2 2 4-4",
  prompts: "M6 3h9l4 4v14H6zM9 11h7M9 15h7",
  tools: "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  triggers: "M13 3L5 14h6l-1 7 8-11h-6z",
  memories: "M7 4h10v17l-5-4-5 4z",
  runs: "M3 12h4l3-7 4 14 3-7h4",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M13 5h4v4h-4zM7 15h4v4H7z",
  theme: "M20 14A8 8 0 1 1 10 4a6.5 6.5 0 0 0 10 10z",
  out: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  lock: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
};
const TONES = {
  good: ["running", "done", "approved", "self-tested", "owner-checked", "passed", "achieved", "active", "connected"],
  warn: ["suspended", "waiting", "pending", "probation", "irreversible", "revert", "rollback", "stopped"],
  bad: ["failed", "rejected", "off", "erase", "untrusted"],
};

// Controls, direction overrides and other characters that draw nothing. Emoji keep their presentation selector.
const HIDDEN = /((?![\n\t]|(?<=\p{Emoji})\ufe0f)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

/** Text in which nothing can hide or change places. */
export function visible(text) {
  const code = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return String(text ?? "")
    .split(HIDDEN)
    .map((part, index) => (index % 2 ? html`<mark class="hidden-character">${code(part)}</mark>` : part));
}

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const dollars = (value) => `$${value.toFixed(value > 0 && value < 0.1 ? 4 : 2)}`;
/** `unknown` means that the sum leaves out a model whose price is not known. */
export const cost = (value, unknown) => (unknown && !value ? "unknown" : `${dollars(value)}${unknown ? " or more" : ""}`);
export const tokens = (value, estimated) => `${estimated ? "about " : ""}${count(value)}`;

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const Time = ({ value }) => html`<time datetime=${value} title=${value}>${MOMENT.format(new Date(value))}</time>`;

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export function Badge({ is, children }) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(is)) ?? "";
  return html`<span class="badge ${tone}">${children ?? is}</span>`;
}

export const Heading = ({ title, about, back, children }) => html`<div class="heading">
  <div>
    ${back && html`<a class="back" href=${back[1]}>← ${back[0]}</a>`}
    <h1>${title}</h1>
    ${about && html`<p>${about}</p>`}
  </div>
  <div class="row">${children}</div>
</div>`;

export const Empty = ({ title, children }) => html`<div class="empty"><strong>${title}</strong><p>${children}</p></div>`;

export const Problem = ({ error, children }) =>
  error && html`<div class="notice bad" role="alert"><span class="prose">${visible(error.message)}</span>${children}</div>`;

/** Draws `children(data)` once the result of `useData` has some. */
export function Loaded({ from, children }) {
  if (from.data !== undefined) return children(from.data);
  if (from.error) return html`<${Problem} error=${from.error}><button onClick=${from.reload}>Try again</button><//>`;
  return html`<p class="loading" role="status">Loading…</p>`;
}

export const Stat = ({ label, value, used, limit, children }) => html`<div class="stat">
  <span>${label}</span><strong>${value}</strong>
  ${limit > 0 && html`<progress class=${used >= limit ? "full" : ""} value=${used} max=${limit} aria-label=${label} />`}
  ${children && html`<small>${children}</small>`}
</div>`;

/** `run(work)` does something that may fail, and `busy` and `error` say how it goes. */
export function useAction() {
  const [state, setState] = useState({});
  async function run(work) {
    setState({ busy: true });
    try {
      await work();
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  const submit = (work) => (event) => {
    event.preventDefault();
    if (!state.busy) run(() => work(Object.fromEntries(new FormData(event.target))));
  };
  return { ...state, run, submit };
}

/** A modal form. It closes once `onSubmit(fields)` succeeds, and shows the error if that fails. */
export function Dialog({ title, verb, danger, onSubmit, onClose, children }) {
  const [dialog, action, id] = [useRef(), useAction(), useId()];
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current?.close();
  return html`<dialog ref=${dialog} onClose=${onClose} aria-labelledby=${id}>
    <form class="stack" onSubmit=${action.submit((fields) => onSubmit(fields).then(close))}>
      <h2 id=${id}>${title}</h2>
      ${children}
      <${Problem} error=${action.error} />
      <div class="row end">
        <button type="button" onClick=${close}>${verb ? "Cancel" : "Close"}</button>
        ${verb && html`<button class=${danger ? "danger" : "primary"} disabled=${action.busy}>${verb}</button>`}
      </div>
    </form>
  </dialog>`;
}

/** A button that opens a `Dialog`. */
export function Confirm({ label, kind = "", ...dialog }) {
  const [open, setOpen] = useState(false);
  return html`<button class=${kind} onClick=${() => setOpen(true)}>${label}</button>
    ${open && html`<${Dialog} ...${dialog} onClose=${() => setOpen(false)} />`}`;
}

/** The cursor of a paged list, and the buttons that move it. It starts again when `key` changes. */
export function usePages(key = "") {
  const [state, setState] = useState({ key, trail: [] });
  const trail = state.key === key ? state.trail : [];
  useLayoutEffect(() => setState({ key, trail: [] }), [key]); // Or a cleared search would return to the old page.
  const go = (to) => () => {
    setState({ key, trail: to });
    document.querySelector("main").scrollTo(0, 0);
  };
  const buttons = (next) => (trail.length > 0 || next !== null) && html`<div class="row pager">
    <button disabled=${!trail.length} onClick=${go(trail.slice(0, -1))}>Previous</button>
    <span class="muted">Page ${trail.length + 1}</span>
    <button disabled=${next === null} onClick=${go([...trail, next])}>Next</button>
  </div>`;
  return [trail.at(-1) ?? 0, buttons];
}

export const Table = ({ columns, children }) => html`<div class="card flush"><table>
  <thead><tr>${columns.map(([name, kind]) => html`<th scope="col" class=${kind}>${name}</th>`)}</tr></thead>
  <tbody>${children}</tbody>
</table></div>`;

/** Draws its content only once it is opened. */
export function Fold({ summary, kind = "", children }) {
  const [open, setOpen] = useState(false);
  return html`<details class="fold ${kind}" onToggle=${(event) => setOpen(event.target.open)}>
    <summary>${summary}</summary>${open && html`<div class="stack">${children}</div>`}
  </details>`;
}

export const RunBadge = ({ run }) => html`<${Badge} is=${run.status}>${run.wait ? `waiting: ${run.wait.reason}` : run.status}<//>`;
