// What a run did, in order: its replies, its calls and the changes that it made to the agent.
import { html, link } from "../view.js";
import { Approval, Change } from "./change.js";
import { Code, pretty } from "./code.js";
import { Badge, Fold, Icon, cost, count, tokens, visible } from "./common.js";
import { Markdown } from "./markdown.js";

const ASIDES = { note: "Note from the host", summary: "Earlier messages were summarized", contact: "Outside contact", state: "State saved", aside: "Side question", reload: "Program reloaded", withdrawal: "A refused task was left out" };

function Arguments({ text }) {
  let values;
  try {
    values = Object.entries(JSON.parse(text));
  } catch {
    return html`<${Code} text=${text} />`;
  }
  const long = values.filter(([, value]) => typeof value === "string" && value.includes("\n"));
  if (!long.length) return html`<${Code} language="json" text=${pretty(text)} />`;
  return values.map(([name, value]) => html`<span class="caption">${visible(name)}</span>
    <${Code} language=${name === "python_code" ? "python" : ""} text=${typeof value === "string" ? value : JSON.stringify(value)} />`);
}

function Call({ call, result, status }) {
  const open = { running: "running", waiting: "waiting" }[status] ?? "no result";
  const summary = html`<${Icon} name="tools" /><code>${visible(call.name)}</code>
    <span class="grow clip muted">${result?.text.slice(0, 200)}</span>
    ${!result?.ok && html`<${Badge} is=${result ? "failed" : open} />`}`;
  return html`<${Fold} summary=${summary}>
    <${Arguments} text=${call.arguments} />
    ${result && html`<span class="caption">Result</span><${Code} text=${result.text} />`}
  <//>`;
}

function Changed({ agent, change }) {
  const summary = html`<${Icon} name="history" /><strong>Generation ${change.generation}</strong>
    <span class="grow clip">${visible(change.reason)}</span>`;
  return html`<${Fold} kind="changed" summary=${summary}>
    <${Change} agent=${agent} number=${change.generation} />
    <a href=${link(agent, "history", change.generation)}>Open in the history</a>
  <//>`;
}

/** With `detailed`, also what each step cost and what the host noted. */
export function Steps({ agent, transcript: { run, journal, omitted, changes, approval }, detailed }) {
  const last = journal.findLast((entry) => entry.kind === "reply");
  const answered = !detailed && run.answer;
  function entry({ id, kind, body }, index) {
    if (kind === "use") return html`<${Call} call=${body} result=${body} />`;
    if (kind !== "reply") {
      return detailed && kind in ASIDES && html`<${Fold} summary=${ASIDES[kind]}><${Code} text=${body.text ?? JSON.stringify(body, null, 2)} /><//>`;
    }
    const resultOf = (call) => journal.slice(index).find((each) => each.kind === "result" && each.body.call_id === call.id)?.body;
    const { input_tokens, output_tokens, dollars, estimated, unpriced } = body.usage;
    return html`
      ${detailed && html`<p class="meta step"><strong>${body.model || "Model"}</strong>
        <span>${tokens(input_tokens, estimated)} tokens in, ${tokens(output_tokens, estimated)} out</span><span>${cost(dollars, unpriced)}</span></p>`}
      ${body.text && !(answered && run.status === "done" && id === last.id && !body.calls.length) && html`<${Markdown} text=${body.text} />`}
      ${body.calls.map((call) => html`<${Call} call=${call} result=${resultOf(call)} status=${run.status} />`)}`;
  }
  const parts = [
    ...journal.map((each, index) => [each.time, `e${each.id}`, entry(each, index)]),
    ...changes.map((each) => [each.time, `g${each.generation}`, html`<${Changed} agent=${agent} change=${each} />`]),
  ];
  const asks = approval && approval.status !== "approved";
  return html`
    ${omitted > 0 && html`<p class="muted">${count(omitted)} earlier entries are left out. The API's journal has them all.</p>`}
    ${parts
      .filter((part) => part[2])
      .sort((a, b) => new Date(a[0]) - new Date(b[0]))
      .map(([, key, part]) => html`<div key=${key} class="stack tight">${part}</div>`)}
    ${asks && html`<${Approval} key=${approval.id} agent=${agent} approval=${approval} />`}
    ${answered && html`<${Markdown} text=${run.answer} />`}
    ${run.error && run.wait?.reason !== "approval" && html`<div class="notice prose ${run.status === "failed" ? "bad" : "warn"}">${visible(run.error)}</div>`}`;
}
