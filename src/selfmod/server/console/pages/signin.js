import { signIn } from "../api.js";
import { Problem, useAction } from "../parts/common.js";
import { html, useEffect, useRef } from "../view.js";

const REFUSALS = { 401: "That is not this server's owner token.", 403: "That is the chat token. The console needs the owner token." };

async function enter({ token }) {
  if (!/^[!-~]+$/.test(token.trim())) throw new Error(REFUSALS[401]);
  await signIn(token.trim()).catch((error) => Promise.reject(new Error(REFUSALS[error.status] ?? error.message)));
}

export default function SignIn() {
  const [action, field] = [useAction(), useRef()];
  useEffect(() => {
    document.title = "Sign in · selfmod";
    field.current?.focus();
  }, []);
  return html`<main class="signin">
    <form class="card stack" onSubmit=${action.submit(enter)}>
      <img src="icon.svg" alt="" width="44" height="44" />
      <div><h1>Sign in to selfmod</h1><p class="muted">Watch your agents change, review each change, and undo it.</p></div>
      <label>Owner token<input ref=${field} name="token" type="password" autocomplete="off" required /></label>
      <${Problem} error=${action.error} />
      <button class="primary" disabled=${action.busy}>Sign in</button>
      <small><code>selfmod serve</code> said where the token is when it started. It is kept in this tab only.</small>
    </form>
  </main>`;
}
