"""Carries messages between agents."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from selfmod.core.cases import digest
from selfmod.core.errors import Busy, Ended, Refusal
from selfmod.core.runs import MESSAGES, Run
from selfmod.core.surroundings import ChildConfig
from selfmod.core.text import clip
from selfmod.gate.wires import in_force
from selfmod.runtime.children import child_name

if TYPE_CHECKING:
    from selfmod.runtime.live import Live

MAX_HOPS = 8


def send(sender: "Live", run: Run, to: str, text: str, call: str) -> list[str]:
    """The names of those who got it. All that a message sets off spends the budget of the run that began it."""
    if run.hops >= MAX_HOPS:
        raise Refusal(f"this exchange has passed through {MAX_HOPS} messages, which is the limit. Stop here.")
    kit, host, me = sender.kit, sender.host, sender.kit.records.name
    own = {
        name: child_name(me, name)
        for name, child in in_force(kit, ChildConfig).items()
        if child.user == run.user
    }
    family = (
        own
        | {full: full for full in own.values()}
        | ({"parent": kit.parent, kit.parent: kit.parent} if kit.parent else {})
    )
    peers = {
        name: live for name, live in host.lives.items() if sender.company and live.company is sender.company
    }
    sources = run.sources if to in family else (*run.sources, f"agent {me}")

    def stamped(message: Run, name: str) -> Run:
        return replace(message, id=digest(run.id, call, name, text)[:24], root=run.root, hops=run.hops + 1)

    reached = []
    try:
        if (name := family.get(to)) or (to in peers and not peers[to].kit.parent and (name := to)):
            task = f"Message from {me}:\n{text}"
            message = stamped(
                Run(
                    "", run.user, MESSAGES + me, task, kit.clock.now(), sources=sources, trigger=f"agent {me}"
                ),
                name,
            )
            if live := host.lives.get(name):
                live.inbox.accept(replace(message, task=live.kit.secrets.redact(task)))
            else:  # It is not up in this process, and finds the message when it starts.
                host.store.records(name).runs.offer(message, None, kit.config.max_queue)
            return [name]
        for name, live in (peers | {me: sender}).items():
            for trigger in live.triggers.listening("message", topic=to):
                # An agent's own trigger is one user's, and hears nothing from another.
                if trigger.author == "owner" or trigger.config.user == run.user:
                    with suppress(Ended):
                        message = live.triggers.run_for(trigger, {"topic": to, "from": me, "text": text})
                        message = replace(message, user=run.user, sources=(*run.sources, *message.sources))
                        live.inbox.accept(stamped(message, f"{name} {trigger.id}"))
                        reached.append(name)
    except Busy as busy:
        raise Refusal(str(busy)) from None
    if not reached:
        known = [
            *own,
            *["parent"] * bool(kit.parent),
            *(n for n, live in peers.items() if n != me and not live.kit.parent),
        ]
        raise Refusal(
            f"no agent or topic is named {clip(to, 100)}. You can reach: {', '.join(known[:50]) or 'nobody'}."
        )
    return reached
