// Chooses whose conversations, entries or memories are shown.
import { at, useData } from "../api.js";
import { html, useId } from "../view.js";

export function UserPicker({ agent, user, onChange }) {
  const [users, id] = [useData(at(agent, "users")), useId()];
  const names = [...new Set(["default", ...(users.data?.items ?? [])])];
  return html`<label class="inline">User
    <input key=${user} list=${id} defaultValue=${user} size="12" maxlength="200" autocomplete="off"
      onChange=${(event) => onChange(event.target.value.trim() || "default")} />
    <datalist id=${id}>${names.map((name) => html`<option value=${name} />`)}</datalist>
  </label>`;
}
