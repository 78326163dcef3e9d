"""Carries messages between agents."""

from contextlib import suppress
from dataclasses import replace

from selfmod.core.digest import digest
from selfmod.core.errors import Busy, Ended, Refusal
from selfmod.core.runs import MESSAGES, RunRecord
from selfmod.core.text import clip
from selfmod.features.children import ChildrenFeature, child_name
from selfmod.runtime.running_agent import RunningAgent

MAX_HOPS = 8


def send(sender: RunningAgent, run: RunRecord, to: str, text: str, call: str) -> list[str]:
    """The names of those who got it. All that a message sets off spends the budget of the run that began it."""
    if run.hops >= MAX_HOPS:
        raise Refusal(f"this exchange has passed through {MAX_HOPS} messages, which is the limit. Stop here.")
    services, host, me = sender.services, sender.host, sender.name
    own = {
        name: child_name(me, name)
        for name, child in sender.toolbox[ChildrenFeature].in_force().items()
        if child.user == run.user
    }
    family = (
        own
        | {full: full for full in own.values()}
        | ({"parent": services.parent, services.parent: services.parent} if services.parent else {})
    )
    peers = {
        name: agent
        for name, agent in host.agents.items()
        if sender.runtime and agent.runtime is sender.runtime
    }
    sources = run.sources if to in family else (*run.sources, f"agent {me}")

    def stamped(message: RunRecord, name: str) -> RunRecord:
        return replace(message, id=digest(run.id, call, name, text)[:24], root=run.root, hops=run.hops + 1)

    reached = []
    try:
        if (name := family.get(to)) or (to in peers and not peers[to].services.parent and (name := to)):
            task = f"Message from {me}:\n{text}"
            message = stamped(
                RunRecord(
                    "",
                    run.user,
                    MESSAGES + me,
                    task,
                    services.clock.now(),
                    sources=sources,
                    trigger=f"agent {me}",
                ),
                name,
            )
            if agent := host.agents.get(name):
                agent.scheduler.accept(replace(message, task=agent.services.secrets.redact(task)))
            else:  # It is not up in this process, and finds the message when it starts.
                host.store.records(name).runs.offer(message, None, services.config.max_queue)
            return [name]
        for name, agent in (peers | {me: sender}).items():
            for trigger in agent.triggers.listening("message", topic=to):
                # An agent's own trigger is one user's, and hears nothing from another.
                if trigger.author == "owner" or trigger.config.user == run.user:
                    with suppress(Ended):
                        message = agent.triggers.run_for(trigger, {"topic": to, "from": me, "text": text})
                        message = replace(message, user=run.user, sources=(*run.sources, *message.sources))
                        agent.scheduler.accept(stamped(message, f"{name} {trigger.id}"))
                        reached.append(name)
    except Busy as busy:
        raise Refusal(str(busy)) from None
    if not reached:
        known = [
            *own,
            *(["parent"] if services.parent else []),
            *(n for n, agent in peers.items() if n != me and not agent.services.parent),
        ]
        raise Refusal(
            f"no agent or topic is named {clip(to, 100)}. You can reach: {', '.join(known[:50]) or 'nobody'}."
        )
    return reached
