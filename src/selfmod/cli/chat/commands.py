"""The slash commands."""

import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from selfmod.cli.approvals import Decide, decide, show_pending
from selfmod.cli.chat.session import ChatSession
from selfmod.cli.history import report_change, show_generation, show_log
from selfmod.cli.terminal import note, say, say_table
from selfmod.cli.tools import show_tools
from selfmod.core.errors import ConfigError
from selfmod.core.runs import Run
from selfmod.core.text import did_you_mean
from selfmod.runtime.process import AgentProcess

Action: TypeAlias = Callable[[ChatSession, str], Awaitable[None]]


@dataclass(frozen=True)
class Command:
    arguments: str
    help: str
    action: Action


COMMANDS: dict[str, Command] = {}


def is_command(line: str) -> bool:
    """A first word such as /etc/hosts or /tmp is a path, and so the start of a message."""
    word = line.split(maxsplit=1)[0]
    return word in COMMANDS or (bool(re.fullmatch(r"/[A-Za-z]{0,30}", word)) and not Path(word).exists())


async def execute(session: ChatSession, line: str) -> None:
    name, *rest = line.strip().split(maxsplit=1)
    if name not in COMMANDS:
        raise ConfigError(f"There is no command {name}.{did_you_mean(name, COMMANDS) or ' See /help.'}")
    command = COMMANDS[name]
    if (rest and not command.arguments) or (not rest and command.arguments[:1].isalpha()):
        raise ConfigError(f"Write it as: {name} {command.arguments}".rstrip())
    await command.action(session, "".join(rest))


def _command(usage: str, about: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        name, _, arguments = usage.partition(" ")
        COMMANDS[name] = Command(arguments, about, action)
        return action

    return register


@_command("/help", "list the commands")
async def _help(session: ChatSession, _: str) -> None:
    say_table(["COMMAND", "WHAT IT DOES"], [[f"{n} {c.arguments}", c.help] for n, c in COMMANDS.items()])
    note("Alt-Enter, or a backslash at the end, adds a line. Ctrl-C stops a run; Ctrl-D leaves.")


@_command("/new", "start a new conversation")
async def _new(session: ChatSession, _: str) -> None:
    session.conversation = secrets.token_hex(6)
    note(f"Conversation {session.conversation}.")


@_command("/models", "list the models")
async def _models(session: ChatSession, _: str) -> None:
    for index, model in enumerate(session.process.models()):
        say(f"{' ' if index else '*'} {model}")


@_command("/model SPEC", "use this model from now on")
async def _model(session: ChatSession, spec: str) -> None:
    session.process.choose_model(spec)
    say(f"The model is now {spec}.")


@_command("/self OBJECTIVE", "work on an objective in the background")
async def _self(session: ChatSession, text: str) -> None:
    run = session.process.start_objective(text, user=session.user)
    session.remember(f"/self {run.task}")
    if session.keyboard:
        note("Working on it in the background. /pause, /resume and /stop apply to it.")
    await session.carry_on(run)


@_command("/pause", "hold your objectives after their step")
async def _pause(session: ChatSession, _: str) -> None:
    for run in _objectives(session):
        session.process.pause(run.id)
        note(f"Pausing after this step: {run.task[:200]}")


@_command("/resume", "let them go on")
async def _resume(session: ChatSession, _: str) -> None:
    for run in _objectives(session):
        session.process.pause(run.id, False)
        note(f"Resuming: {run.task[:200]}")
        await session.carry_on(run)


@_command("/stop", "end them, and whatever waits in this conversation")
async def _stop(session: ChatSession, _: str) -> None:
    if not (runs := session.unfinished()):
        note("Nothing of yours is unfinished.")
    for run in runs:
        session.process.cancel(run.id)
        note(f"Stopping: {run.task[:200]}")
        if not session.keyboard:
            await session.carry_on(run)


@_command("/tools [NAME]", "list your tools, or show one")
async def _tools(session: ChatSession, name: str) -> None:
    show_tools(session.process, name or None, session.user)


@_command("/prompts", "list the entries of your system prompt")
async def _prompts(session: ChatSession, _: str) -> None:
    if rows := [[e.label, e.source, e.content] for e in session.process.prompts.list(session.user)]:
        say_table(["ENTRY", "SOURCE", "CONTENT"], rows)
    else:
        note("Your system prompt has no entries yet.")


@_command("/log", "list the generations")
async def _log(session: ChatSession, _: str) -> None:
    show_log(session.process.records)


@_command("/diff [N]", "show a generation; by default, the newest")
async def _diff(session: ChatSession, number: str) -> None:
    if not (newest := session.process.log(1)):
        raise ConfigError("Nothing has changed yet.")
    show_generation(session.process.records, _number(number) if number else newest[0].generation)


@_command("/undo [N]", "undo a change; by default, the newest in force")
async def _undo(session: ChatSession, number: str) -> None:
    report_change(
        await session.process.revert(_number(number) if number else _newest_in_force(session.process)), False
    )


@_command("/rollback [N]", "return to a generation; by default, as shipped")
async def _rollback(session: ChatSession, number: str) -> None:
    generation = _number(number or "0")
    if session.keyboard:
        answer = await session.keyboard.ask(f"Undo every change after generation {generation}? [y/N] ")
        if answer.lower() not in ("y", "yes"):
            note("Nothing changed.")
            return
    elif not number:
        raise ConfigError("A pipe cannot be asked to confirm, so name the generation: /rollback 0")
    report_change(await session.process.rollback(generation), False)


@_command("/budget", "show today's spending and its limits")
async def _budget(session: ChatSession, _: str) -> None:
    rows = [
        [what.replace("_", " "), f"{round(each['used'], 4):,}", f"{each['limit']:,}"]
        for what, each in session.process.status()["today"].items()
    ]
    say_table(["TODAY", "USED", "LIMIT"], rows)


@_command("/pending", "show what waits for your decision")
async def _pending(session: ChatSession, _: str) -> None:
    show_pending(session.process.pending())


@_command("/approve [ID]", "approve it")
async def _approve(session: ChatSession, text: str) -> None:
    await _decide(session, text or _only_pending(session), session.process.approve)


@_command("/reject [ID] [REASON]", "reject it, and tell the model why")
async def _reject(session: ChatSession, text: str) -> None:
    approval, _, reason = text.partition(" ")
    # A mistyped id must not pass for a reason, and so reject something else.
    if all(each.id != approval for each in session.process.pending()) and not re.search(r"\d", approval):
        approval, reason = _only_pending(session), text
    await _decide(session, approval, partial(session.process.reject, reason=reason.strip()))


async def _decide(session: ChatSession, approval: str, how: Decide) -> None:
    held = [
        session.process.run(each)
        for each in session.process.records.unfinished_ids(user=session.user, approval=approval)
    ]
    await decide(session.process, approval, how)
    for run in held:
        await session.carry_on(run)


def _only_pending(session: ChatSession) -> str:
    ids = [each.id for each in session.process.pending()]
    if len(ids) != 1:
        raise ConfigError(f"Say which: {', '.join(ids)}." if ids else "Nothing waits for you.")
    return ids[0]


def _objectives(session: ChatSession) -> list[Run]:
    if not (runs := session.objectives()):
        raise ConfigError("You have no unfinished objective. /self OBJECTIVE starts one.")
    return runs


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ConfigError(f"{text[:50]!r} is not a generation's number. /log lists them.")
    return int(text)


def _newest_in_force(process: AgentProcess) -> int:
    if change := process.records.last_change():
        return change.generation
    raise ConfigError("No change is left to undo.")
