import { at, request, useData } from "../api.js";
import { Badge, Confirm, Empty, Heading, Loaded, Time, usePages, visible } from "../parts/common.js";
import { UserPicker } from "../parts/users.js";
import { html, link, useState } from "../view.js";

function Memory({ agent, user, memory, onGone }) {
  const forget = () => request("DELETE", at(agent, "memories", memory.id, { user })).then(onGone);
  return html`<article class="card stack tight">
    <p class="prose">${visible(memory.content)}</p>
    <div class="row">
      <p class="meta grow">
        ${memory.sources.length > 0 && html`<${Badge} is="untrusted">untrusted: ${visible(memory.sources.join(", "))}<//>`}
        ${memory.tags.map((tag) => html`<${Badge}>${visible(tag)}<//>`)}
        <${Time} value=${memory.time} />
        ${memory.run && html`<a href=${link(agent, "runs", memory.run)}>See the run</a>`}
      </p>
      <${Confirm} label="Forget…" kind="quiet" title="Forget this memory?" verb="Forget" danger onSubmit=${forget}>
        <p>Memories are not part of the history, so this cannot be undone.</p>
      <//>
    </div>
  </article>`;
}

export default function Memories({ agent, rest: [user = "default"] }) {
  const [query, setQuery] = useState("");
  const [cursor, pager] = usePages(`${user}/${query}`);
  // A search may ask an embedding model, so it runs on Enter, and not again with every event.
  const found = useData(at(agent, "memories", { user, query, cursor, limit: 25 }), { live: !query });
  const [notice, setNotice] = useState("");
  const gone = (remains) => (setNotice(remains?.notice ?? ""), found.reload());
  return html`<${Heading} title="Memories" about="They come back to the agent when a task calls for them.">
      <input type="search" aria-label="Search memories" placeholder="Search, then Enter"
        onChange=${(event) => setQuery(event.target.value.trim())} onInput=${(event) => event.target.value || setQuery("")} />
      <${UserPicker} agent=${agent} user=${user} onChange=${(name) => (location.hash = link(agent, "memories", name))} />
    <//>
    ${notice && html`<p class="notice" role="status">${notice}</p>`}
    <${Loaded} from=${found}>${({ items, next }) => html`
      ${!items.length && html`<${Empty} title=${cursor ? "No more memories" : query ? "No memory matches" : "No memories for this user"}>
        Each user has their own. Ask the agent to remember something, or choose another user.
      <//>`}
      ${items.map((memory) => html`<${Memory} key=${memory.id} agent=${agent} user=${user} memory=${memory} onGone=${gone} />`)}
      ${pager(next)}`}<//>`;
}
