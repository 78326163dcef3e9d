import { at, post, useData } from "../api.js";
import { Badge, Confirm, Empty, Heading, Loaded, Problem, Stat, cost, count, dollars, useAction, usePages } from "../parts/common.js";
import { html, link } from "../view.js";

async function create({ name, model, instructions, execution_mode }) {
  await post("/agents", { name, values: { model: model.trim() || null, instructions: instructions || null, execution_mode } });
  location.hash = link(name, "settings");
}

function Create() {
  const folder = useData("/folder", { live: false }).data;
  const dialog = { label: "Create an agent", kind: "primary", title: "Create an agent" };
  if (!folder) return null;
  if (!folder.path) {
    return html`<${Confirm} ...${dialog}>
      <p>A new agent needs a folder for its manifest, and this server was given none. Start it with one, which may be empty:</p>
      <pre class="code">${"mkdir agents\nselfmod serve agents/"}</pre>
    <//>`;
  }
  return html`<${Confirm} ...${dialog} verb="Create" onSubmit=${create}>
    <label>Name<input name="name" required pattern="[A-Za-z0-9][A-Za-z0-9_\\-]{0,63}" autocomplete="off" />
      <small>Letters, digits, - and _. Its manifest goes into <code>${folder.path}</code>.</small></label>
    <label>Model<input name="model" placeholder="provider:model" autocomplete="off" />
      <small>Leave it empty for the small one that runs on this machine.</small></label>
    <label>Instructions<textarea name="instructions" rows="4" placeholder="You are a careful assistant." /></label>
    <label>Mode<select name="execution_mode">
      <option value="open">Open: it may change itself</option><option value="strict">Strict: it learns nothing new</option>
    </select></label>
  <//>`;
}

function Agent({ agent }) {
  const action = useAction();
  const { name, today, pending_count: pending } = agent;
  const [verb, label] = agent.state === "suspended" ? ["resume", "Resume"] : ["suspend", "Suspend"];
  return html`<article class="card stack">
    <div>
      <div class="row"><h2 class="grow"><a href=${link(name, "chat")}>${name}</a></h2><${Badge} is=${agent.state} /></div>
      <p class="meta">
        <span>${agent.model}</span><span>${agent.execution_mode} mode</span>
        ${agent.unfinished_count > 0 && html`<span>${count(agent.unfinished_count)} unfinished</span>`}
        ${agent.parent && html`<span>spawned by ${agent.parent}</span>`}
      </p>
    </div>
    <div class="figures">
      <${Stat} label="Generation" value=${count(agent.generation)} />
      <${Stat} label="Tools" value=${count(agent.custom_tool_count)} />
      <${Stat} label="Runs today" value=${count(today.runs.used)} />
      <${Stat} label="Spent today" value=${cost(today.dollars.used, agent.cost_unknown)}>of ${dollars(today.dollars.limit)}<//>
    </div>
    ${pending > 0 && html`<a class="notice warn" href=${link(name, "approvals")}>${count(pending)} waiting for your approval →</a>`}
    <${Problem} error=${action.error} />
    <div class="row last">
      <a class="button" href=${link(name, "chat")}>Chat</a>
      <a class="button" href=${link(name, "settings")}>Settings</a>
      <span class="grow" />
      <button class="quiet" disabled=${action.busy} onClick=${() => action.run(() => post(at(name, verb)))}>${label}</button>
    </div>
  </article>`;
}

export default function Agents() {
  const [cursor, pager] = usePages();
  return html`<${Heading} title="Agents" about="What each one has become, what it spends and what waits for you."><${Create} /><//>
    <${Loaded} from=${useData(`/agents?limit=24&cursor=${cursor}`)}>${({ items, next }) => html`
      ${!items.length && html`<${Empty} title="No agents yet">Create one, and it starts at once.<//>`}
      <div class="cards">${items.map((agent) => html`<${Agent} key=${agent.name} agent=${agent} />`)}</div>
      ${pager(next)}`}<//>`;
}
