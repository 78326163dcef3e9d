// What an owner needs to judge a change: its diff, its checks, its authority and its sources.
import { at, post, useData } from "../api.js";
import { html, link } from "../view.js";
import { Code, Diff } from "./code.js";
import { Badge, Confirm, Loaded, Problem, Time, useAction, visible } from "./common.js";

const AUTHORITY = {
  hosts: "Reach the host",
  read: "Read the folder",
  write: "Write to the folder",
  commands: "Run the command",
  packages: "Install the package",
  servers: "Connect to the server",
};

export function Authority({ title, needs, tone = "warn" }) {
  const items = Object.entries(needs ?? {}).flatMap(([kind, names]) => names.map((name) => [kind, name]));
  return items.length > 0 && html`<div class="notice ${tone}"><div>
    <strong>${title}</strong>
    <ul>${items.map(([kind, name]) => html`<li>${AUTHORITY[kind] ?? kind} <code>${visible(name)}</code></li>`)}</ul>
  </div></div>`;
}

export const Sources = ({ sources }) => sources.length > 0 && html`<div class="notice bad"><div>
  <strong>Untrusted text was read first, and may have steered this</strong>
  <ul>${sources.map((source) => html`<li><code>${visible(source)}</code></li>`)}</ul>
</div></div>`;

export const Checks = ({ checks }) => checks.length > 0 && html`<ul class="checks" aria-label="Checks">
  ${checks.map((check) => html`<li>
    <${Badge} is=${check.passed ? "passed" : "failed"} />
    <span>${check.name} <span class="muted">${visible([check.path, check.detail].filter(Boolean).join(" · "))}</span></span>
  </li>`)}
</ul>`;

export function Change({ agent, number }) {
  return html`<${Loaded} from=${useData(at(agent, "generations", number), { live: false })}>${(change) => html`
    <${Sources} sources=${change.sources} />
    <${Authority} title="Your approval granted" needs=${change.granted} />
    <${Diff} text=${change.diff} />
    <${Checks} checks=${change.checks} />
    ${change.superseded.length > 0 && html`<div class="notice warn"><div>
      <strong>Earlier cases that it no longer has to pass</strong>
      <ul>${change.superseded.map((each) => html`<li class="prose">${visible(each)}</li>`)}</ul>
    </div></div>`}`}<//>`;
}

/** `onError` is for a list, from which an approval that fails disappears. */
export function Approval({ agent, approval, onError }) {
  const action = useAction();
  const decide = (verb, body) => post(at(agent, "approvals", approval.id, verb), body);
  const approve = () => action.run(() => (onError ? decide("approve").catch(onError) : decide("approve")));
  const call = approval.kind === "call";
  return html`<article class="card stack approval">
    <div>
      <div class="row"><h2 class="grow">${visible(approval.reason)}</h2><${Badge} is=${approval.status} /></div>
      <p class="meta">
        <span>${call ? "An irreversible call" : "A change"}</span>
        ${approval.user && html`<span>for ${visible(approval.user)}</span>`}
        <${Time} value=${approval.time} />
        ${approval.run && html`<a href=${link(agent, "runs", approval.run)}>See the run</a>`}
      </p>
    </div>
    <${Authority} title=${call ? "The call may" : "It asks for authority that you have not granted"} needs=${approval.authority} />
    <${Sources} sources=${approval.sources} />
    ${call && html`<${Code} language="python" text=${`${approval.tool}(${JSON.stringify(approval.arguments, null, 2)})`} />`}
    ${approval.diff && html`<${Diff} text=${approval.diff} />`}
    ${approval.patch?.supersedes.length > 0 && html`<p class="notice warn">
      It asks to be let off these earlier cases: ${visible(approval.patch.supersedes.join(", "))}
    </p>`}
    <${Checks} checks=${approval.checks} />
    ${approval.verdict && html`<p class="prose">${visible(approval.verdict)}</p>`}
    <${Problem} error=${action.error} />
    ${approval.status === "pending" && html`<div class="row">
      <button class="primary" disabled=${action.busy} onClick=${approve}>${action.busy ? "Checking…" : "Approve"}</button>
      <${Confirm} label="Reject…" title="Reject this?" verb="Reject" danger onSubmit=${(fields) => decide("reject", fields)}>
        <label>Reason<textarea name="reason" rows="3" maxlength="10000" /></label>
        <p class="muted">The agent is told your reason, now and whenever it proposes the same again.</p>
      <//>
    </div>`}
  </article>`;
}
