import { at, post, useData, useEvents } from "../api.js";
import { Code } from "../parts/code.js";
import { Empty, Loaded, Problem, useAction } from "../parts/common.js";
import { Markdown } from "../parts/markdown.js";
import { Steps } from "../parts/steps.js";
import { UserPicker } from "../parts/users.js";
import { html, link, useLayoutEffect, useRef, useState } from "../view.js";

const newName = () => [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const atWork = (run) => ["queued", "running"].includes(run.status);

/** What the model is writing. Once its reply is stored, the transcript shows that in its place. */
function Streaming({ transcript, onGrow }) {
  const [now, setNow] = useState({});
  useEvents((event) => {
    if (event.run_id !== transcript.run.id) return;
    if (event.type === "text" || event.type === "draft") {
      setNow((old) => ({ ...(old.stored ? {} : old), note: "", [event.type]: ((!old.stored && old[event.type]) || "") + event.text }));
    } else if (event.type === "retrying") setNow({ note: `Trying again: ${event.reason}` });
    else if (event.type === "progress") setNow((old) => ({ ...old, note: event.text }));
    else if (event.type === "tool_called") setNow((old) => ({ ...old, stored: true }));
  });
  useLayoutEffect(() => setNow((old) => (old.stored ? {} : old)), [transcript]);
  useLayoutEffect(onGrow, [now]);
  const shown = transcript.journal.findLast((entry) => entry.kind === "reply")?.body.text === now.text;
  return html`
    ${now.text && !shown && html`<${Markdown} text=${now.text} />`}
    ${now.draft && html`<${Code} language="python" text=${now.draft} />`}
    <p class="working">${now.note || (transcript.run.status === "queued" ? "Queued" : "Working")}</p>`;
}

function Conversation({ agent, user, name, suspended, onSent }) {
  const [limit, setLimit] = useState(20);
  const found = useData(at(agent, "conversations", name, { user, limit }));
  const [action, scroller, field, following] = [useAction(), useRef(), useRef(), useRef(true)];
  const follow = () => void (following.current && scroller.current?.scrollTo(0, scroller.current.scrollHeight));
  const scrolled = ({ target }) => (following.current = target.scrollHeight - target.scrollTop - target.clientHeight < 80);
  useLayoutEffect(follow, [found.data]);
  useLayoutEffect(() => void (matchMedia("(pointer: fine)").matches && field.current.focus()), []);
  const working = found.data?.items.findLast(({ run }) => atWork(run))?.run;

  async function send({ task }) {
    if (!task.trim()) return;
    [field.current.value, following.current] = ["", true];
    try {
      await post(at(agent, "tasks"), { task, user, conversation: name, mode: "queue" });
    } catch (error) {
      field.current.value ||= task;
      throw error;
    }
    onSent();
  }
  function pressed(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  return html`
    <div class="transcript" ref=${scroller} onScroll=${scrolled} role="log" aria-label="Conversation" tabindex="0">
      <${Loaded} from=${found}>${({ items, next }) => html`
        ${!items.length && html`<${Empty} title=${`Talk to ${agent}`}>
          Give it a task, or tell it how you like things done. Its calls, and each change that it makes to itself, appear here.
        <//>`}
        ${next !== null && limit < 500 && html`<button onClick=${() => setLimit(limit + 20)}>Show earlier messages</button>`}
        ${items.toReversed().map((each) => html`<div class="turn stack tight" key=${each.run.id}>
          <div class="asked prose">${each.run.task}</div>
          <${Steps} agent=${agent} transcript=${each} />
          ${atWork(each.run) && html`<${Streaming} transcript=${each} onGrow=${follow} />`}
        </div>`)}`}<//>
    </div>
    <form class="composer stack tight" onSubmit=${action.submit(send)}>
      ${suspended && html`<p class="notice warn">${agent} is suspended, so messages wait until you resume it.</p>`}
      <${Problem} error=${action.error} />
      <div class="box">
        <textarea ref=${field} name="task" rows="1" aria-label="Message" placeholder=${`Message ${agent}`} onKeyDown=${pressed} />
        ${working && html`<button type="button" onClick=${() => action.run(() => post(at(agent, "runs", working.id, "stop")))}>Stop</button>`}
        <button class="primary">Send</button>
      </div>
    </form>`;
}

export default function Chat({ agent, status, rest: [user = "default", named] }) {
  const [fresh, setFresh] = useState(newName);
  const earlier = useData(at(agent, "conversations", { user })).data?.items ?? [];
  const name = named ?? fresh;
  function open(who, conversation) {
    setFresh(newName());
    location.hash = conversation ? link(agent, "chat", who, conversation) : link(agent, "chat", who);
  }
  return html`<div class="chat-head row">
      <h1 class="grow">Chat</h1>
      <select aria-label="Earlier conversations" onChange=${(event) => open(user, event.target.value)}>
        <option value="" selected=${!named}>${earlier.length ? "Earlier conversations" : "No conversations yet"}</option>
        ${earlier.map((run) => html`<option value=${run.conversation} selected=${run.conversation === named}>${run.task.slice(0, 60)}</option>`)}
      </select>
      <${UserPicker} agent=${agent} user=${user} onChange=${open} />
      <button onClick=${() => open(user)}>New</button>
    </div>
    <${Conversation} key=${`${user}/${name}`} agent=${agent} user=${user} name=${name} suspended=${status?.state === "suspended"}
      onSent=${() => named || location.replace(link(agent, "chat", user, name))} />`;
}
