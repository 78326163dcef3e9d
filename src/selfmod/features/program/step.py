"""Takes one step of a program: the shipped one in the host, an edited one in the sandbox."""

import json
from dataclasses import dataclass, replace

from selfmod import agent
from selfmod.core.digest import digest
from selfmod.core.errors import ContextOverflow
from selfmod.core.messages import Json
from selfmod.features.program import program
from selfmod.features.program.api import ProgramApi, ProgramFault, StepBackend
from selfmod.features.program.source import PROGRAM
from selfmod.sandbox import Code, Scope, Worker
from selfmod.services import Services

MAX_STATE_BYTES = 64_000
MAX_IDLE_STEPS = 3
MAX_UNENDED_STEPS = 6


@dataclass(frozen=True)
class Step:
    """`answer` is set if the program gave one of its own. `called` is None if the model was not asked."""

    finished: bool
    state: dict[str, Json]
    answer: str | None
    called: bool | None


def code_of(source: str) -> Code:
    return Code("program", "step", {"program": source})


def program_scope(services: Services, user: str, source: str) -> Scope:
    return replace(services.scope, user=user, purpose=digest(source), patient=True)


def in_program(error: str) -> str:
    """The sandbox knows every module as a tool."""
    return error.replace("tools/program.py", PROGRAM)


async def shipped_step(backend: StepBackend) -> Step:
    api = ProgramApi(backend, trusted=True)
    given = agent.Agent(
        api, **backend.view(), models=backend.models, system_prompt=backend.system_prompt, tools=backend.tools
    )
    try:
        finished = await program.step(given)
    except agent.ContextOverflow as error:
        raise ContextOverflow(str(error)) from None
    return Step(finished, given.state, given.answer, bool(api.reply.calls) if api.reply else None)


async def sandboxed_step(worker: Worker, source: str, backend: StepBackend, edition: str) -> Step:
    """`edition` changes whenever the backend's prompt or tools do. Raises `ProgramFault`."""
    api = ProgramApi(backend)
    outcome = await worker.step(
        code_of(source), backend.view() | {"models": backend.models, "edition": edition}, api
    )
    if api.overflow and "ContextOverflow" in outcome.raised:
        raise api.overflow
    if outcome.fault:
        raise ProgramFault(in_program(outcome.error))
    match json.loads(outcome.value):
        case {"finished": bool(finished), "state": dict(state), "answer": str() | None as answer}:
            if len(json.dumps(state)) > MAX_STATE_BYTES:
                raise ProgramFault(f"agent.state is larger than {MAX_STATE_BYTES:,} bytes.")
            if calls := backend.unanswered():
                raise ProgramFault(f"The step ended with no result for the call to {calls[0].name[:100]}.")
            return Step(finished, state, answer, bool(api.reply.calls) if api.reply else None)
    raise ProgramFault(
        "step must return True or False, with agent.state a dict and agent.answer a str or None."
    )


class Pace:
    """Notices a program that gets nowhere within one turn."""

    def __init__(self, asked: bool = False) -> None:
        self._idle = self._unended = 0
        self._has_answer = asked

    def observe(self, step: Step) -> None:
        if step.answer is not None:
            self._has_answer = bool(step.answer.strip())
        elif step.called is not None:
            self._has_answer = not step.called
        self._idle = self._idle + 1 if step.called is None else 0
        self._unended = 0 if step.called else self._unended + (step.called is not None)
        if step.finished and step.called and step.answer is None:
            raise ProgramFault("It finished before the model had seen the results of its calls.")
        if step.finished and not self._has_answer:
            raise ProgramFault("It finished with no answer of its own, and without asking the model for one.")
        if not step.finished and self._idle >= MAX_IDLE_STEPS:
            raise ProgramFault(
                f"It took {MAX_IDLE_STEPS} steps in a row without asking the model or finishing."
            )
        if not step.finished and self._unended >= MAX_UNENDED_STEPS:
            raise ProgramFault(
                f"The model answered {MAX_UNENDED_STEPS} times in a row, and it did not finish."
            )
