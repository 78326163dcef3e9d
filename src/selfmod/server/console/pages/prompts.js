import { at, post, useData } from "../api.js";
import { Code } from "../parts/code.js";
import { Badge, Dialog, Empty, Heading, Icon, Loaded, Stat, Time, plural, usePages, visible } from "../parts/common.js";
import { UserPicker } from "../parts/users.js";
import { html, link, useEffect, useState } from "../view.js";

/** `entry` is as it was read when the dialog opened, so the server can tell if it has changed since. */
function Editing({ agent, verb, entry, onClose }) {
  const target = { label: entry.label, user: entry.user ?? "default", generation: entry.generation };
  const submit = (fields) => post(at(agent, "prompts", verb), { ...target, ...fields });
  if (verb === "share") {
    return html`<${Dialog} title=${`Share ${entry.label}?`} verb="Share" onSubmit=${submit} onClose=${onClose}>
      <p>It moves from the system prompt of ${visible(entry.user)} to that of every user.</p>
    <//>`;
  }
  return verb === "edit"
    ? html`<${Dialog} title=${`Edit ${entry.label}`} verb="Save" onSubmit=${submit} onClose=${onClose}>
        <label>Content<textarea name="content" rows="8" required defaultValue=${entry.content} /></label>
      <//>`
    : html`<${Dialog} title=${`Delete ${entry.label}?`} verb="Delete" danger onSubmit=${submit} onClose=${onClose}>
        <p>It leaves the system prompt at once. You can bring it back from the history.</p>
      <//>`;
}

function Entry({ agent, entry, onChoose }) {
  const own = entry.source === "human";
  return html`<article class="card stack tight" aria-label=${entry.label}>
    <div class="row">
      <h3 class="grow">${visible(entry.label)}</h3>
      ${own
        ? html`<${Badge}><${Icon} name="lock" />Yours, locked<//>`
        : html`<button class="quiet" onClick=${() => onChoose({ verb: "edit", entry })}>Edit</button>
            ${entry.user !== null && html`<button class="quiet" onClick=${() => onChoose({ verb: "share", entry })}>Share…</button>`}
            <button class="quiet" onClick=${() => onChoose({ verb: "remove", entry })}>Delete</button>`}
    </div>
    <p class="prose">${visible(entry.content)}</p>
    ${!own && html`<p class="meta">
      <${Badge}>${entry.user === null ? "every user" : visible(entry.user)}<//>
      <span>Created <${Time} value=${entry.created} /></span><span>Modified <${Time} value=${entry.modified} /></span>
      <a href=${link(agent, "history", entry.generation)}>Generation ${entry.generation}</a>
    </p>`}
  </article>`;
}

const Room = ({ room }) => html`<div class="card figures two">
  <${Stat} label="Entries" value=${`${room.entries} of ${room.max_entries}`} used=${room.entries} limit=${room.max_entries}>
    ${room.entries >= room.max_entries && "Full: it must modify or remove one."}
  <//>
  <${Stat} label=${`Changes in ${plural(room.window_minutes, "minute")}`} value=${`${room.changes} of ${room.max_changes}`}
    used=${room.changes} limit=${room.max_changes}>
    ${room.next_change && html`Rate limit reached, until <${Time} value=${room.next_change} />`}
  <//>
</div>`;

export default function Prompts({ agent, rest: [user = "default"] }) {
  const [chosen, choose] = useState();
  const [cursor, pager] = usePages();
  const entries = useData(at(agent, "prompts", { cursor, limit: 50 }));
  const system = useData(at(agent, "prompts", "system", { user }));
  useEffect(() => {
    const timer = setInterval(system.reload, 30_000); // The rate limit eases with time, which no event announces.
    return () => clearInterval(timer);
  }, []);
  return html`<${Heading} title="Prompts" about="The agent writes its own entries, and can never change yours." />
    <div class="columns">
      <section class="stack">
        <div class="row section-head"><h2>Entries</h2></div>
        <${Loaded} from=${entries}>${({ items, next }) => html`
          ${items.map((entry) => html`<${Entry} key=${JSON.stringify([entry.source, entry.user, entry.label])} agent=${agent} entry=${entry} onChoose=${choose} />`)}
          ${!cursor && items.every((entry) => entry.source === "human") && html`<${Empty} title="It has written no entries">
            Tell it a preference in the <a href=${link(agent, "chat")}>chat</a>, such as “I prefer short answers”.
          <//>`}
          ${pager(next)}`}<//>
      </section>
      <section class="stack">
        <div class="row section-head">
          <h2 class="grow">System prompt</h2>
          <${UserPicker} agent=${agent} user=${user} onChange=${(name) => (location.hash = link(agent, "prompts", name))} />
        </div>
        <${Loaded} from=${system}>${({ text, room }) => html`<${Room} room=${room} /><${Code} text=${text || "It is empty."} />`}<//>
      </section>
    </div>
    ${chosen && html`<${Editing} agent=${agent} ...${chosen} onClose=${() => choose()} />`}`;
}
