import { at, post, useData } from "../api.js";
import { Sources } from "../parts/change.js";
import { Empty, Heading, Loaded, Problem, RunBadge, Stat, Table, Time, cost, count, dollars, tokens, useAction, usePages, visible } from "../parts/common.js";
import { Steps } from "../parts/steps.js";
import { html, link, useState } from "../view.js";

const MEASURES = { tokens: ["Tokens", count], dollars: ["Cost", dollars], runs: ["Runs", count] };
const ORDERS = { done: [], failed: ["retry"], stopped: ["retry"] };
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

function Chart({ agent }) {
  const [measure, setMeasure] = useState("tokens");
  const days = Object.entries(useData(at(agent, "spending")).data ?? {}).map(([day, used]) => [DAY.format(new Date(day)), used[measure]]);
  const [[name, format], values] = [MEASURES[measure], days.map(([, value]) => value)];
  const [most, total] = [Math.max(0, ...values), values.reduce((a, b) => a + b, 0)];
  const told = days.filter(([, value]) => value).map(([day, value]) => `${day}: ${format(value)}`);
  return html`<section class="card stack tight">
    <div class="row">
      <div class="grow"><${Stat} label=${`${name}, last 30 days`} value=${format(total)} /></div>
      <div class="segments" role="group" aria-label="Measure">${Object.entries(MEASURES).map(([key, [label]]) => html`
        <button aria-pressed=${key === measure} onClick=${() => setMeasure(key)}>${label}</button>`)}</div>
    </div>
    <small>Busiest day: ${format(most)}</small>
    <div class="chart" role="img" aria-label=${`${name} by day. ${told.join("; ") || "None."}`}>
      ${days.map(([day, value]) => html`<div title=${`${day}: ${format(value)}`}><i style=${{ height: `${most && (100 * value) / most}%` }} /></div>`)}
    </div>
    <div class="row"><small class="grow">${days[0]?.[0]}</small><small>Today (UTC)</small></div>
  </section>`;
}

function Run({ agent, id }) {
  const [found, action] = [useData(at(agent, "runs", id, "transcript")), useAction()];
  const run = found.data?.run;
  const held = found.data?.order === "pause";
  const orders = run ? (ORDERS[run.status] ?? [held ? "resume" : "pause", "stop"]) : [];
  // A run shows as paused only once its step has ended, which may take long.
  const pausing = orders.includes("resume") && run.wait?.reason !== "paused";
  return html`<${Heading} title=${`Run ${id.slice(0, 8)}`} back=${["Runs", link(agent, "runs")]}>
      ${orders.map((order) => html`<button class="capital" disabled=${action.busy}
        onClick=${() => action.run(() => post(at(agent, "runs", id, order)))}>${order}</button>`)}
      ${run && html`<a class="button" href=${link(agent, "chat", run.user, run.conversation)}>Open the conversation</a>`}
    <//>
    <${Problem} error=${action.error} />
    ${pausing && html`<p class="notice" role="status">It will pause before its next step.</p>`}
    <${Loaded} from=${found}>${(transcript) => html`
      <p class="meta">
        <${RunBadge} run=${run} /><span>${run.kind} for ${visible(run.user)}</span><${Time} value=${run.created_at} />
        ${run.wait?.until && html`<span>next try <${Time} value=${run.wait.until} /></span>`}
        ${run.trigger && html`<span>from the trigger ${visible(run.trigger)}</span>`}
        ${run.parent && html`<a href=${link(agent, "runs", run.parent)}>The run that started it</a>`}
      </p>
      <div class="card figures">
        <${Stat} label="Steps" value=${count(run.steps)} /><${Stat} label="Tool calls" value=${count(run.tool_calls)} />
        <${Stat} label="Tokens" value=${tokens(run.input_tokens + run.output_tokens, run.tokens_estimated)} /><${Stat} label="Cost" value=${cost(run.dollars, run.cost_unknown)} />
      </div>
      <${Sources} sources=${run.sources} />
      <div class="card stack tight">
        <span class="caption">Task</span><p class="prose">${visible(run.task)}</p>
        <${Steps} agent=${agent} transcript=${transcript} detailed />
      </div>`}<//>`;
}

function List({ agent }) {
  const [cursor, pager] = usePages();
  const columns = [["Task"], ["Status"], ["Steps", "figure wide"], ["Tokens", "figure wide"], ["Cost", "figure"]];
  return html`<${Heading} title="Runs" about="Each task that the agent has worked on, and what it cost." />
    <${Chart} agent=${agent} />
    <${Loaded} from=${useData(at(agent, "runs", { cursor, limit: 25 }))}>${({ items, next }) => html`
      ${items.length
        ? html`<${Table} columns=${columns}>${items.map((run) => html`<tr key=${run.id}>
            <td class="main">
              <a class="clip" href=${link(agent, "runs", run.id)}>${run.task.slice(0, 200)}</a>
              <div class="muted clip"><${Time} value=${run.created_at} /> · ${run.kind} for ${run.user}</div>
            </td>
            <td><${RunBadge} run=${run} /></td><td class="figure wide">${count(run.steps)}</td>
            <td class="figure wide">${tokens(run.input_tokens + run.output_tokens, run.tokens_estimated)}</td><td class="figure">${cost(run.dollars, run.cost_unknown)}</td>
          </tr>`)}<//>`
        : html`<${Empty} title="No runs yet">A message in the <a href=${link(agent, "chat")}>chat</a> or a trigger starts one.<//>`}
      ${pager(next)}`}<//>`;
}

export default function Runs({ agent, rest: [id] }) {
  return id ? html`<${Run} key=${id} agent=${agent} id=${id} />` : html`<${List} agent=${agent} />`;
}
