// Source code and diffs, highlighted.
import { parseExactly } from "../api.js";
import { html, useState } from "../view.js";
import { count, visible } from "./common.js";

const LINES = 400;
const CHARACTERS = 50_000;
const KEYWORDS =
  "and as assert async await break class continue def del elif else except finally for from global if import in is " +
  "lambda nonlocal not or pass raise return try while with yield None True False null true false";
const TOKEN = new RegExp(
  [
    /(#.*)/.source,
    /("""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)/.source,
    `\\b(${KEYWORDS.replaceAll(" ", "|")})\\b`,
    /\b(\d[\d_.]*)/.source,
    /\b([A-Za-z_]\w*)(?=\()/.source,
  ].join("|"),
  "g",
);
const KINDS = ["comment", "string", "keyword", "number", "name"];

/** The elements of each line. Python and JSON are coloured, and anything else is left plain. */
function highlighted(text, language) {
  const lines = [[]];
  const add = (piece, kind) =>
    piece.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      if (part) lines.at(-1).push(kind ? html`<span class="t-${kind}">${visible(part)}</span>` : visible(part));
    });
  let end = 0;
  for (const match of ["python", "py", "json"].includes(language) ? text.matchAll(TOKEN) : []) {
    add(text.slice(end, match.index));
    add(match[0], KINDS[match.slice(1).findIndex(Boolean)]);
    end = match.index + match[0].length;
  }
  add(text.slice(end));
  return lines;
}

/** As JSON with an indent, if it is JSON. */
export function pretty(text) {
  try {
    return JSON.stringify(parseExactly(text), null, 2);
  } catch {
    return text;
  }
}

export function Code({ text, language }) {
  const [whole, setWhole] = useState(false);
  const cut = !whole && text.length > CHARACTERS;
  const lines = highlighted((cut ? text.slice(0, CHARACTERS) : text).replace(/\n$/, ""), language);
  return html`<pre class="code">${lines.map((line) => [line, "\n"])}</pre>
    ${cut && html`<button type="button" onClick=${() => setWhole(true)}>Show all ${count(text.length)} characters</button>`}`;
}

/** A unified diff's files. Hunks are read by their counts, so that no line of content can pass for a header. */
function filesIn(diff) {
  const files = [];
  let [old, now, oldLeft, nowLeft] = [0, 0, 0, 0];
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const [file, sign, inside] = [files.at(-1), line[0], oldLeft > 0 || nowLeft > 0];
    const hunk = !inside && /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (inside && sign !== "\\") {
      const row = { sign, text: line.slice(1) };
      if (sign !== "+") (row.old = old++), oldLeft--;
      if (sign !== "-") (row.now = now++), nowLeft--;
      file.rows.push(row);
    } else if (!inside && line.startsWith("--- ")) {
      files.push({ path: line.slice(6), rows: [], note: line === "--- /dev/null" ? "new" : "" });
    } else if (!file) {
      files.push({ path: "", rows: [{ sign: "@", text: line }] });
    } else if (!inside && line.startsWith("+++ ")) {
      Object.assign(file, line === "+++ /dev/null" ? { note: "removed" } : { path: line.slice(6) });
    } else {
      if (hunk) [old, oldLeft, now, nowLeft] = hunk.slice(1).map((each) => Number(each ?? 1));
      if (!hunk || file.rows.length) file.rows.push({ sign: "@", text: line });
    }
  }
  return files;
}

function File({ file }) {
  const [whole, setWhole] = useState(false);
  const rows = whole ? file.rows : file.rows.slice(0, LINES);
  const language = file.path.endsWith(".py") ? "python" : file.path.endsWith(".json") ? "json" : "";
  const side = (other) => highlighted(rows.map((row) => (row.sign === other || row.sign === "@" ? "" : row.text)).join("\n"), language);
  const [before, after] = [side("+"), side("-")];
  const total = (sign) => file.rows.filter((row) => row.sign === sign).length;
  return html`<div class="diff">
    <div class="diff-head">
      <code>${visible(file.path)}</code>${file.note && html`<span class="badge">${file.note}</span>`}
      <span class="grow" /><span class="plus">+${total("+")}</span><span class="minus">−${total("-")}</span>
    </div>
    ${rows.map((row, index) => html`<div class="line ${{ "+": "added", "-": "removed", "@": "gap" }[row.sign] ?? ""}">
      <span class="number" aria-hidden="true">${row.now ?? row.old}</span>
      <span class="sign">${row.sign === "@" ? "" : row.sign}</span>
      <span class="text">${row.sign === "@" ? visible(row.text) : (row.sign === "-" ? before : after)[index]}</span>
    </div>`)}
    ${rows.length < file.rows.length && html`<div class="notice warn">
      ${count(file.rows.length - rows.length)} more lines are not shown.<button onClick=${() => setWhole(true)}>Show them</button>
    </div>`}
  </div>`;
}

export function Diff({ text }) {
  const [most, setMost] = useState(20);
  if (!text) return html`<p class="muted">No file changed.</p>`;
  const files = filesIn(text);
  return html`${files.slice(0, most).map((file) => html`<${File} key=${file.path} file=${file} />`)}
    ${files.length > most && html`<div class="notice warn">
      ${count(files.length - most)} more files are not shown.<button onClick=${() => setMost(most + 100)}>Show more</button>
    </div>`}`;
}
