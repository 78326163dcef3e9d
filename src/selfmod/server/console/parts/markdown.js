// Markdown as elements. No markup in the text is ever parsed as HTML, and no image is fetched.
import { Lexer } from "../vendor/marked.esm.js";
import { html, useMemo } from "../view.js";
import { Code } from "./code.js";

const LONGEST = 30_000; // Beyond this, a hostile text could keep the lexer busy.
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };
const WRAPPERS = { paragraph: "p", strong: "strong", em: "em", del: "del", blockquote: "blockquote" };

function target(href) {
  try {
    const url = new URL(href);
    return ["http:", "https:", "mailto:"].includes(url.protocol) && !url.username && !url.password ? url.href : null;
  } catch {
    return null;
  }
}

/** The link itself is its address, so that a label cannot pass for another one. */
function anchor(token, label) {
  const href = target(token.href);
  if (!href) return token.raw;
  const address = html`<a href=${href} target="_blank" rel="noopener noreferrer">${href}</a>`;
  return token.type === "link" && [token.text, `${token.text}/`].includes(href)
    ? address
    : html`${label} (${address})`;
}

function element(token) {
  const inner = () => elements(token.tokens);
  if (Object.hasOwn(WRAPPERS, token.type)) return html`<${WRAPPERS[token.type]}>${inner()}<//>`;
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? inner() : token.text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name) => ENTITIES[name]);
    case "escape":
      return token.text;
    case "heading":
      return html`<p class="title">${inner()}</p>`;
    case "code":
      return html`<${Code} text=${token.text} language=${token.lang} />`;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "br":
    case "hr":
      return html`<${token.type} />`;
    case "link":
      return anchor(token, inner());
    case "image":
      return anchor(token, `Image: ${token.text}`);
    case "list":
      return html`<${token.ordered ? "ol" : "ul"} start=${token.start || null}>
        ${token.items.map((item) => html`<li>${elements(item.tokens)}</li>`)}
      <//>`;
    case "table":
      return html`<table>
        <thead><tr>${token.header.map((cell) => html`<th>${elements(cell.tokens)}</th>`)}</tr></thead>
        <tbody>${token.rows.map((row) => html`<tr>${row.map((cell) => html`<td>${elements(cell.tokens)}</td>`)}</tr>`)}</tbody>
      </table>`;
    default:
      return token.raw;
  }
}

const elements = (tokens = []) => tokens.map(element);

export function Markdown({ text }) {
  return useMemo(() => {
    try {
      if (text.length <= LONGEST) return html`<div class="markdown">${elements(Lexer.lex(text, { gfm: true, breaks: true }))}</div>`;
    } catch {
      // Nested too deeply, so it is shown as it was written.
    }
    return html`<div class="prose">${text}</div>`;
  }, [text]);
}
