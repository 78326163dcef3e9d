import { at, parseExactly, post, useData } from "../api.js";
import { Authority } from "../parts/change.js";
import { Code } from "../parts/code.js";
import { Badge, Confirm, Empty, Heading, Loaded, Problem, Stat, Table, count, useAction, usePages, visible } from "../parts/common.js";
import { html, link, useState } from "../view.js";

const address = (agent, { name, user }) => link(agent, "tools", name, ...(user ? [user] : []));
const whose = ({ user }) => (user === null ? "every user" : visible(user));

const Standing = ({ tool }) => html`<span class="row badges">
  <${Badge} is=${tool.standing} />
  ${["probation", "irreversible", "off"].map((flag) => tool[flag] && html`<${Badge} is=${flag} />`)}
</span>`;

/** Text is taken as it is typed, and anything else as JSON. */
function valueOf(name, schema, text) {
  const kinds = [schema, ...(schema.anyOf ?? [])].flatMap((each) => each.type ?? []);
  if (kinds.includes("string") && kinds.every((kind) => ["string", "null"].includes(kind))) return text;
  try {
    return parseExactly(text);
  } catch {
    if (!kinds.length || kinds.includes("string")) return text;
    throw new Error(`${name} must be JSON, such as 3, true, [1, 2] or {"a": 1}.`);
  }
}

function Field({ name, schema, required }) {
  const choices = schema.enum ?? (schema.type === "boolean" && [true, false]);
  const hint = schema.default === undefined ? "" : JSON.stringify(schema.default);
  return html`<label><span>${visible(name)} <span class="muted">${schema.type}${!required && " (optional)"}</span></span>
    ${choices
      ? html`<select name=${`:${name}`} required=${required}><option value="">${hint}</option>${choices.map((each) => html`<option>${String(each)}</option>`)}</select>`
      : html`<input name=${`:${name}`} required=${required && schema.type !== "string"} placeholder=${hint} autocomplete="off" />`}
    ${schema.description && html`<small>${schema.description}</small>`}
  </label>`;
}

function Try({ agent, tool }) {
  const [action, [result, setResult]] = [useAction(), useState()];
  const { properties = {}, required = [] } = tool.parameters;
  async function call(fields) {
    setResult();
    const given = Object.entries(properties).filter(([name]) => fields[`:${name}`] || required.includes(name));
    const values = given.map(([name, schema]) => [name, valueOf(name, schema, fields[`:${name}`])]);
    setResult(await post(at(agent, "tools", tool.name, "call"), { arguments: Object.fromEntries(values), user: tool.user ?? "default" }));
  }
  return html`<form class="card stack" onSubmit=${action.submit(call)}>
    ${Object.entries(properties).map(([name, schema]) => html`<${Field} key=${name} name=${name} schema=${schema} required=${required.includes(name)} />`)}
    ${tool.irreversible && html`<label class="inline notice warn"><input type="checkbox" required />This call is real and cannot be undone.</label>`}
    <div class="row"><button class="primary" disabled=${action.busy}>${action.busy ? "Calling…" : "Call"}</button></div>
    <${Problem} error=${action.error} />
    ${result && html`<div class="stack tight" role="status">
      <span class="caption">${result.ok ? "Result" : "It failed"}</span><${Code} text=${result.text} />
    </div>`}
  </form>`;
}

function Tests({ agent, name, user }) {
  const doctest = (each) => `>>> ${each.source.trimEnd().replaceAll("\n", "\n... ")}\n${each.want}`;
  return html`<${Loaded} from=${useData(at(agent, "tools", name, "tests", { user }))}>${({ examples, owners_checks: checks }) => html`
    ${examples.length > 0 && html`<${Code} language="python" text=${examples.map(doctest).join("")} />`}
    ${checks.length > 0 && html`<span class="caption">Your checks</span>
      <${Code} language="json" text=${checks.map((each) => JSON.stringify(each)).join("\n")} />`}
    ${!examples.length && !checks.length && html`<p class="muted">It has no doctests, and the manifest gives it no checks.</p>`}`}<//>`;
}

function Share({ agent, tool: { name, user, source } }) {
  async function share() {
    await post(at(agent, "tools", name, "share"), { user, source });
    location.replace(address(agent, { name }));
  }
  return html`<${Confirm} label="Share…" title=${`Share ${name}?`} verb="Share" onSubmit=${share}>
    <p>Every user can then call it and read its source and tests, which may hold data from the tasks of ${visible(user)}.</p>
  <//>`;
}

function Tool({ agent, name, user }) {
  const found = useData(at(agent, "tools", name, { user }));
  return html`<${Heading} title=${name} about=${found.data && visible(found.data.description)} back=${["Tools", link(agent, "tools")]}>
      ${found.data && html`<${Standing} tool=${found.data} />`}
      ${found.data?.user && html`<${Share} agent=${agent} tool=${found.data} />`}
    <//>
    <${Loaded} from=${found}>${(tool) => html`
      ${tool.off && html`<p class="notice bad prose">Switched off: ${visible(tool.off)}</p>`}
      <div class="card figures">
        <${Stat} label="Author" value=${tool.author}>for ${whose(tool)}<//>
        <${Stat} label="Calls of this version" value=${count(tool.calls)} />
        <${Stat} label="Failures" value=${count(tool.failures)} />
        <${Stat} label="Mean time" value=${tool.mean_ms === null ? "–" : `${count(tool.mean_ms)} ms`} />
      </div>
      <${Authority} title="It may" needs=${tool.needs} tone="" />
      <div class="columns uneven">
        <section class="stack">
          <h2>Source</h2><${Code} language="python" text=${tool.source || "# A Python function of the owner's."} />
          <h2>Tests</h2><${Tests} agent=${agent} name=${name} user=${user} />
        </section>
        <section class="stack"><h2>Try it</h2><${Try} agent=${agent} tool=${tool} /></section>
      </div>`}<//>`;
}

function List({ agent }) {
  const [query, setQuery] = useState("");
  const [cursor, pager] = usePages(query);
  const columns = [["Tool"], ["For"], ["Standing"], ["Calls", "figure"], ["Failures", "figure wide"]];
  return html`<${Heading} title="Tools" about="What the agent can call, and how far each can be trusted.">
      <input type="search" aria-label="Find a tool" placeholder="Find a tool" onInput=${(event) => setQuery(event.target.value.trim())} />
    <//>
    <${Loaded} from=${useData(at(agent, "tools", { query, cursor, limit: 25 }))}>${({ items, next }) => html`
      ${items.length
        ? html`<${Table} columns=${columns}>${items.map((tool) => html`<tr key=${tool.author + address(agent, tool)}>
            <td class="main"><a class="mono" href=${address(agent, tool)}>${tool.name}</a><div class="muted clip">${tool.description}</div></td>
            <td>${whose(tool)}</td><td><${Standing} tool=${tool} /></td>
            <td class="figure">${count(tool.calls)}</td><td class="figure wide">${count(tool.failures)}</td>
          </tr>`)}<//>`
        : html`<${Empty} title=${query ? "No tool has that in its name" : "No tools yet"}>
            In open mode the agent writes a tool when a task needs one. <a href=${link(agent, "chat")}>Give it a task.</a>
          <//>`}
      ${pager(next)}`}<//>`;
}

export default function Tools({ agent, rest: [name, user = "default"] }) {
  return name ? html`<${Tool} key=${`${name}/${user}`} agent=${agent} name=${name} user=${user} />` : html`<${List} agent=${agent} />`;
}
