import { at, request, useData } from "../api.js";
import { Heading, Loaded, Problem, count, plural, useAction } from "../parts/common.js";
import { GROUPS } from "../parts/setting_labels.js";
import { html, useLayoutEffect, useState } from "../view.js";

const LABELS = Object.assign({}, ...Object.values(GROUPS));
const UNSET = { model: "The embedded model", "open_mode.max_rebuilds": "No limit", "reflection.every_minutes": "Never", retention_days: "Never" };

function range({ minimum, above, maximum }) {
  if (maximum !== null) return `${above === null ? `${count(minimum)} to` : "up to"} ${count(maximum)}`;
  return minimum ? `${count(minimum)} or more` : "";
}

function Control({ setting, value, onChange }) {
  const { key, type, choices } = setting;
  const common = { id: key, "aria-describedby": `${key}-about` };
  const now = value ?? setting.default;
  const typed = ({ target }) => onChange(target.value === "" ? null : target.value);
  if (setting.from_environment && key !== "instructions" && key !== "model") return html`<input ...${common} disabled value=${value} />`;
  if (type === "boolean") {
    return html`<input ...${common} type="checkbox" role="switch" checked=${/^(true|yes|on|1|t|y)$/i.test(now)} onChange=${({ target }) => onChange(target.checked)} />`;
  }
  if (choices.length) {
    return html`<select ...${common} onChange=${typed}>${choices.map((each) => html`<option selected=${each === now}>${each}</option>`)}</select>`;
  }
  if (key === "instructions") return html`<textarea ...${common} rows="5" maxlength=${setting.max_length} value=${value ?? ""} onInput=${typed} />`;
  const placeholder = UNSET[key] ?? String(setting.default ?? "");
  if (type === "string") return html`<input ...${common} value=${value ?? ""} placeholder=${placeholder} onInput=${typed} />`;
  return html`<input ...${common} type="number" defaultValue=${setting.value ?? ""} placeholder=${placeholder} onInput=${typed}
    min=${setting.minimum ?? setting.above} max=${setting.maximum} step=${type === "integer" ? 1 : "any"} />`;
}

function Form({ agent, data: { file, digest, settings }, saved, onSaved, onReload }) {
  const [changes, setChanges] = useState({});
  const [action, edits] = [useAction(), Object.keys(changes).length];
  const byKey = Object.fromEntries(settings.map((each) => [each.key, each]));
  useLayoutEffect(() => {
    const warn = (event) => edits && event.preventDefault();
    const ask = (event) => {
      if (edits && event.target.closest('a[href^="#"]') && !confirm("Leave without saving your changes?")) event.preventDefault();
    };
    const watching = new AbortController();
    addEventListener("beforeunload", warn, { signal: watching.signal });
    addEventListener("click", ask, { signal: watching.signal });
    return () => watching.abort();
  }, [edits]);

  function change(setting, value) {
    const same = value === setting.value || String(value) === String(setting.value ?? setting.default);
    setChanges(({ [setting.key]: _, ...others }) => (same ? others : { ...others, [setting.key]: value }));
  }
  async function save() {
    const typed = ([key, value]) => [key, value !== null && ["integer", "number"].includes(byKey[key].type) ? Number(value) : value];
    onSaved(await request("PATCH", at(agent, "settings"), { digest, values: Object.fromEntries(Object.entries(changes).map(typed)) }));
  }
  const row = (setting) => html`<div key=${setting.key} class="setting ${setting.type === "string" && !setting.choices.length ? "long" : ""} ${setting.key in changes ? "edited" : ""}">
    <div>
      <label for=${setting.key}>${LABELS[setting.key] ?? setting.key}</label>
      <small id="${setting.key}-about">${[setting.key, range(setting), setting.from_environment && "from the environment"].filter(Boolean).join(" · ")}</small>
    </div>
    <${Control} setting=${setting} value=${setting.key in changes ? changes[setting.key] : setting.value} onChange=${(value) => change(setting, value)} />
  </div>`;
  const groups = Object.entries(GROUPS).map(([title, labels]) => [title, Object.keys(labels).flatMap((key) => byKey[key] ?? [])]);
  groups.at(-1)[1].push(...settings.filter(({ key }) => !(key in LABELS)));
  const strict = (changes.execution_mode ?? byKey.execution_mode.value ?? "strict") === "strict";
  return html`<form class="stack" onSubmit=${action.submit(save)}>
    ${!file && html`<p class="notice">This agent has no manifest of its own, so its settings are read-only here.</p>`}
    ${strict && html`<p class="notice">In strict mode the agent changes nothing, whichever abilities are switched on.</p>`}
    ${groups.map(([title, members]) => html`<fieldset disabled=${!file || action.busy}>
      <legend>${title}</legend><div class="card flush">${members.map(row)}</div>
    </fieldset>`)}
    ${file && (edits > 0 || saved) && html`<div class="savebar card stack tight">
      <${Problem} error=${action.error} />
      <div class="row">
        <span class="grow" role="status">${edits ? `${plural(edits, "change")} to ${file}` : `Saved to ${file}. The agent has restarted.`}</span>
        ${edits > 0 && html`<button type="button" onClick=${onReload}>${action.error?.status === 409 ? "Discard and read again" : "Discard"}</button>
          <button class="primary" disabled=${action.busy}>${action.busy ? "Restarting…" : "Save and restart"}</button>`}
      </div>
    </div>`}
  </form>`;
}

/** Not live: the form keeps the digest that it was read at, so that it cannot overwrite another edit. */
function Reading({ agent, onReload }) {
  const [saved, setSaved] = useState();
  return html`<${Loaded} from=${useData(at(agent, "settings"), { live: false })}>${(data) => html`
    <${Form} key=${(saved ?? data).digest} agent=${agent} data=${saved ?? data} saved=${Boolean(saved)} onSaved=${setSaved} onReload=${onReload} />`}<//>`;
}

export default function Settings({ agent }) {
  const [reading, setReading] = useState(0);
  return html`<${Heading} title="Settings" about="This form edits the manifest and keeps its comments. Grants, tools and secrets are set only in the file." />
    <${Reading} key=${reading} agent=${agent} onReload=${() => setReading(reading + 1)} />`;
}
