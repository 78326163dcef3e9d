import { at, post, useData } from "../api.js";
import { Change } from "../parts/change.js";
import { Badge, Confirm, Empty, Heading, Loaded, Time, count, usePages, visible } from "../parts/common.js";
import { html, link, useState } from "../view.js";

const Reason = () => html`<label>Reason (optional)<input name="reason" maxlength="10000" autocomplete="off" /></label>`;

/** An undo is the newest generation, so the page goes to the top to show it. */
async function undo(agent, path, body) {
  await post(path, body);
  location.hash = link(agent, "history");
}

function RollBack({ agent, to, label }) {
  const submit = (fields) => undo(agent, at(agent, "rollback"), { ...fields, generation: to });
  return html`<${Confirm} label=${label} title=${`Roll back to generation ${to}?`} verb="Roll back" danger onSubmit=${submit}>
    <p>Tools, entries and triggers return to how they were ${to ? "then" : "before the agent changed anything"}. Memories stay.
      This adds a generation, so you can undo it too.</p>
    <${Reason} />
  <//>`;
}

function Generation({ agent, change, newest, opened }) {
  const [open, setOpen] = useState(opened); // Only at first, so a newer generation does not close one that is being read.
  const number = change.generation;
  const revert = (fields) => undo(agent, at(agent, "generations", number, "revert"), fields);
  return html`<li class=${open ? "open" : ""}>
    <span class="node">${number}</span>
    <article class="card stack" aria-label=${`Generation ${number}`}>
      <div>
        <h2><button class="opener" aria-expanded=${open} onClick=${() => setOpen(!open)}>${visible(change.reason || "No reason was given")}</button></h2>
        <p class="meta">
          ${change.kind !== "change" && html`<${Badge} is=${change.kind} />`}
          ${change.sources.length > 0 && html`<${Badge} is="untrusted" />`}
          ${change.scores && html`<span class="badge good" title=${`Validation tasks of ${change.scores.tasks}, on ${change.scores.model}`}>
            right on ${count(change.scores.before)} → ${count(change.scores.after)} of ${count(change.scores.total)} unseen tasks
          </span>`}
          <span>by the ${change.author}${change.user && html` for ${visible(change.user)}`}</span>
          <${Time} value=${change.time} />
          <code>${visible(change.paths.slice(0, 2).join(", "))}${change.paths.length > 2 && ` +${count(change.paths.length - 2)}`}</code>
          ${change.run && html`<a href=${link(agent, "runs", change.run)}>See the run</a>`}
        </p>
      </div>
      ${open && html`<${Change} agent=${agent} number=${number} />
        <div class="row">
          ${change.kind !== "erase" && html`<${Confirm} label="Revert…" title=${`Revert generation ${number}?`} verb="Revert" danger onSubmit=${revert}>
            <p>This undoes that change alone, as a new generation. Later changes stay.</p><${Reason} />
          <//>`}
          ${!newest && html`<${RollBack} agent=${agent} to=${number} label="Roll back to here…" />`}
        </div>`}
    </article>
  </li>`;
}

export default function History({ agent, status, rest: [from] }) {
  const [cursor, pager] = usePages(from);
  const found = useData(at(agent, "generations", { cursor: cursor || Number(from) || 0, limit: 25 }));
  function jump(event) {
    event.preventDefault();
    location.hash = link(agent, "history", event.target.elements.number.value);
  }
  return html`
    <${Heading} title="History" about="Each change is a generation. Any of them can be undone." back=${from && ["Newest", link(agent, "history")]}>
      ${status?.generation > 25 && html`<form onSubmit=${jump}>
        <label class="inline">Go to<input name="number" type="number" min="1" max=${status.generation} required /></label>
      </form>`}
      ${status?.generation > 0 && html`<${RollBack} agent=${agent} to=${0} label="Roll back all…" />`}
    <//>
    <${Loaded} from=${found}>${({ items, next }) => html`
      ${!items.length && html`<${Empty} title="Nothing has changed yet">
        When the agent writes a tool or an entry, the change appears here with its diff.${" "}
        <a href=${link(agent, "chat")}>Give it a task.</a>
      <//>`}
      <ol class="timeline">${items.map((change, index) => html`<${Generation} key=${change.generation} agent=${agent}
        change=${change} newest=${change.generation === status?.generation} opened=${index === 0} />`)}</ol>
      ${pager(next)}`}<//>`;
}
