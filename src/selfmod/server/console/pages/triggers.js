import { at, useData } from "../api.js";
import { Badge, Empty, Heading, Loaded, Time, plural, visible } from "../parts/common.js";
import { html } from "../view.js";

const Trigger = ({ trigger }) => html`<article class="card stack tight">
  <div class="row"><h2 class="grow">${visible(trigger.id)}</h2><${Badge} is=${trigger.type.replace("_", " ")} /></div>
  ${trigger.task && html`<p class="prose">${visible(trigger.task)}</p>`}
  <dl>${Object.entries(trigger.settings).filter(([, value]) => value !== null).map(([key, value]) => html`
    <dt>${key.replaceAll("_", " ")}</dt><dd><code>${visible([value].flat().join(", "))}</code></dd>`)}</dl>
  <p class="meta last">
    <span>by the ${trigger.author} for ${visible(trigger.user)}</span>
    ${trigger.since && html`<${Time} value=${trigger.since} />`}${trigger.trusted && html`<span>trusted</span>`}
  </p>
</article>`;

const Mission = ({ mission }) => html`<article class="card stack tight">
  <div class="row"><h2 class="grow">Mission</h2><${Badge} is=${mission.state} /></div>
  <p class="prose">${mission.objective}</p>
  <dl><dt>success</dt><dd>${mission.success_criteria}</dd><dt>last verdict</dt><dd>${mission.verdict || "none yet"}</dd></dl>
  <p class="meta"><span>${plural(mission.invocations, "run")} since <${Time} value=${mission.started} /></span></p>
</article>`;

export default function Triggers({ agent }) {
  const mission = useData(at(agent, "mission")).data;
  return html`<${Heading} title="Triggers" about="What wakes the agent when nobody is talking to it." />
    ${mission && html`<${Mission} mission=${mission} />`}
    <${Loaded} from=${useData(at(agent, "triggers"))}>${(items) => items.length
      ? html`<div class="cards">${items.map((each) => html`<${Trigger} key=${each.id} trigger=${each} />`)}</div>`
      : html`<${Empty} title="No triggers">
          Add a schedule, a webhook or a watched folder under <code>triggers</code> in the manifest, or ask the agent to add one.
        <//>`}<//>`;
}
