// The frame around the pages: signing in, navigation, the theme and the state of the connection.
import { at, signOut, token, useConnection, useData, useEvents } from "./api.js";
import { Empty, Icon, Loaded } from "./parts/common.js";
import { html, link, render, route, useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "./view.js";

const PAGES = {
  chat: "Chat",
  history: "History",
  approvals: "Approvals",
  prompts: "Prompts",
  tools: "Tools",
  triggers: "Triggers",
  memories: "Memories",
  runs: "Runs",
  settings: "Settings",
};
const modules = new Map();

/** A page's component, once its file has been fetched. */
function usePage(name) {
  const [, redraw] = useState();
  const [failed, setFailed] = useState();
  useLayoutEffect(() => {
    if (modules.has(name)) return;
    import(`./pages/${name}.js`).then(
      (module) => redraw(modules.set(name, module.default).size),
      () => setFailed(name),
    );
  }, [name]);
  useEvents(({ type }) => type === "ready" && failed === name && location.reload()); // A failed import is never retried.
  return modules.get(name) ?? (() => html`<p class="loading" role="status">Loading…</p>`);
}

function applyTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem("selfmod-theme", theme);
  applyTheme(theme);
}

function Guarded({ children }) {
  const [error] = useErrorBoundary();
  return error ? html`<${Empty} title="This page could not be shown">${String(error)}<//>` : children;
}

function Sidebar({ agent, page, status, connection }) {
  const current = useRef();
  useEffect(() => current.current?.scrollIntoView({ block: "nearest", inline: "center" }), [page, agent]);
  const item = ([name, label]) => html`
    <a href=${link(agent, name)} aria-current=${name === page ? "page" : null} ref=${name === page ? current : null}>
      <${Icon} name=${name} />${label}
      ${name === "approvals" && status?.pending_count > 0 && html`<span class="count">${status.pending_count}</span>`}
    </a>`;
  return html`<header class="sidebar">
    <a class="brand" href="#/"><img src="icon.svg" alt="" width="26" height="26" />selfmod</a>
    <nav aria-label="Pages">
      <a href="#/" aria-current=${agent ? null : "page"}><${Icon} name="agents" />Agents</a>
      ${agent && html`<div class="which">
        <strong>${agent}</strong>
        <span>${status ? `Generation ${status.generation.toLocaleString("en")} · ${status.state}` : "\u00a0"}</span>
      </div>`}
      ${agent && Object.entries(PAGES).map(item)}
    </nav>
    <div class="foot">
      <span class="connection ${connection}">${{ connecting: "Connecting", live: "Live", lost: "Offline" }[connection]}</span>
      <button class="quiet" aria-label="Switch theme" title="Switch theme" onClick=${switchTheme}><${Icon} name="theme" /></button>
      <button class="quiet" aria-label="Sign out" title="Sign out" onClick=${signOut}><${Icon} name="out" /></button>
    </div>
  </header>`;
}

function Console() {
  const [[agent, wanted = "chat", ...rest], setRoute] = useState(route);
  const page = agent ? (Object.hasOwn(PAGES, wanted) ? wanted : "chat") : "agents";
  const [connection, main, Page] = [useConnection(), useRef(), usePage(page)];
  const status = useData(agent ? at(agent) : "/folder");
  const known = agent && status.data?.name === agent ? status.data : undefined;
  useLayoutEffect(() => {
    const moved = () => {
      setRoute(route());
      if (!main.current.contains(document.activeElement)) main.current.focus({ preventScroll: true });
      main.current.scrollTo(0, 0);
    };
    addEventListener("hashchange", moved);
    return () => removeEventListener("hashchange", moved);
  }, []);
  useEffect(() => {
    const waiting = known?.pending_count ? `(${known.pending_count}) ` : "";
    document.title = waiting + [PAGES[page] ?? "Agents", agent, "selfmod"].filter(Boolean).join(" · ");
  });
  const missing = agent && status.path === at(agent) && status.error?.status === 404;
  return html`<div class="frame">
    <button class="skip" onClick=${() => main.current.focus()}>Skip to the page</button>
    <${Sidebar} agent=${agent} page=${page} status=${known} connection=${connection} />
    <div class="stage">
      ${connection === "lost" && html`<p class="lost-banner" role="alert">The connection to the server is lost. Reconnecting…</p>`}
      <main ref=${main} tabindex="-1" class="page-${page}">
        ${missing
          ? html`<h1>No such agent</h1><${Loaded} from=${status} />`
          : html`<${Guarded} key=${`${agent}/${page}`}><${Page} agent=${agent} status=${known} rest=${rest} /><//>`}
      </main>
    </div>
  </div>`;
}

function Outside() {
  return html`<${usePage("signin")} />`;
}

function App() {
  const [signedIn, setSignedIn] = useState(Boolean(token()));
  useEvents(({ type }) => type === "token" && setSignedIn(Boolean(token())));
  return signedIn ? html`<${Console} />` : html`<${Outside} />`;
}

applyTheme(localStorage.getItem("selfmod-theme"));
render(html`<${App} />`, document.getElementById("app"));
