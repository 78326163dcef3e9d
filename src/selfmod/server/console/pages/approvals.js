import { at, useData } from "../api.js";
import { Approval } from "../parts/change.js";
import { Empty, Heading, Loaded, Problem } from "../parts/common.js";
import { html, link, useState } from "../view.js";

export default function Approvals({ agent }) {
  const [error, setError] = useState();
  return html`<${Heading} title="Approvals" about="Nothing here takes effect until you approve it." />
    <${Problem} error=${error}><button onClick=${() => setError()}>Dismiss</button><//>
    <${Loaded} from=${useData(at(agent, "approvals"))}>${(items) => html`
      ${!items.length && html`<${Empty} title="Nothing waits for you">
        A change waits here when it asks for more than you granted, or follows untrusted text. To see every change first,
        set approval to “always” in the <a href=${link(agent, "settings")}>settings</a>.
      <//>`}
      ${items.map((each) => html`<${Approval} key=${each.id} agent=${agent} approval=${each} onError=${setError} />`)}`}<//>`;
}
