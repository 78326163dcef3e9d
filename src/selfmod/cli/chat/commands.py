"""The slash commands."""

import re
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from selfmod.cli import look
from selfmod.cli.approvals import show_approval
from selfmod.cli.chat.seat import Seat
from selfmod.cli.decide import report
from selfmod.cli.terminal import note, say, say_table, warn
from selfmod.core.errors import ConfigError, Refusal
from selfmod.core.runs import Run
from selfmod.core.text import did_you_mean
from selfmod.runtime.process import AgentProcess
from selfmod.store import Store

Action: TypeAlias = Callable[[Seat, str], Awaitable[None]]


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


async def execute(seat: Seat, line: str) -> None:
    name, *rest = line.strip().split(maxsplit=1)
    if name not in COMMANDS:
        raise ConfigError(f"There is no command {name}.{did_you_mean(name, COMMANDS) or ' See /help.'}")
    command = COMMANDS[name]
    if (rest and not command.arguments) or (not rest and command.arguments[:1].isalpha()):
        raise ConfigError(f"Write it as: {name} {command.arguments}".rstrip())
    await command.action(seat, "".join(rest))


def _command(usage: str, about: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        name, _, arguments = usage.partition(" ")
        COMMANDS[name] = Command(arguments, about, action)
        return action

    return register


@_command("/help", "list the commands")
async def _help(seat: Seat, _: str) -> None:
    say_table(["COMMAND", "WHAT IT DOES"], [[f"{n} {c.arguments}", c.help] for n, c in COMMANDS.items()])
    note("Alt-Enter, or a backslash at the end, adds a line. Ctrl-C stops a run; Ctrl-D leaves.")


@_command("/new", "start a new conversation")
async def _new(seat: Seat, _: str) -> None:
    seat.conversation = secrets.token_hex(6)
    note(f"Conversation {seat.conversation}.")


@_command("/models", "list the models")
async def _models(seat: Seat, _: str) -> None:
    for index, model in enumerate(seat.process.models()):
        say(f"{' ' if index else '*'} {model}")


@_command("/model SPEC", "use this model from now on")
async def _model(seat: Seat, spec: str) -> None:
    seat.process.choose_model(spec)
    say(f"The model is now {spec}.")


@_command("/self OBJECTIVE", "work on an objective in the background")
async def _self(seat: Seat, text: str) -> None:
    run = seat.process.start_objective(text, user=seat.user)
    seat.remember(f"/self {run.task}")
    if seat.keyboard:
        note("Working on it in the background. /pause, /resume and /stop apply to it.")
    await seat.carry_on(run)


@_command("/pause", "hold your objectives after their step")
async def _pause(seat: Seat, _: str) -> None:
    for run in _objectives(seat):
        seat.process.pause(run.id)
        note(f"Pausing after this step: {run.task[:200]}")


@_command("/resume", "let them go on")
async def _resume(seat: Seat, _: str) -> None:
    for run in _objectives(seat):
        seat.process.pause(run.id, False)
        note(f"Resuming: {run.task[:200]}")
        await seat.carry_on(run)


@_command("/stop", "end them, and whatever waits in this conversation")
async def _stop(seat: Seat, _: str) -> None:
    runs = [r for r in seat.unfinished() if r.kind == "objective" or r.conversation == seat.conversation]
    if not runs:
        note("Nothing of yours is unfinished.")
    for run in runs:
        seat.process.cancel(run.id)
        note(f"Stopping: {run.task[:200]}")
        if not seat.keyboard:
            await seat.carry_on(run)


@_command("/tools [NAME]", "list the tools, or show one")
async def _tools(seat: Seat, name: str) -> None:
    look.tools(name or None, seat.process.name)


@_command("/prompts", "list the entries of your system prompt")
async def _prompts(seat: Seat, _: str) -> None:
    if rows := [[e.label, e.source, e.content] for e in seat.process.prompts.list(seat.user)]:
        say_table(["ENTRY", "SOURCE", "CONTENT"], rows)
    else:
        note("Your system prompt has no entries yet.")


@_command("/log", "list the generations")
async def _log(seat: Seat, _: str) -> None:
    look.log(seat.process.name)


@_command("/diff [N]", "show a generation; by default, the newest")
async def _diff(seat: Seat, number: str) -> None:
    if not (newest := seat.process.log(1)):
        raise ConfigError("Nothing has changed yet.")
    look.show(_number(number) if number else newest[0].generation, seat.process.name)


@_command("/undo [N]", "undo a change; by default, the newest in force")
async def _undo(seat: Seat, number: str) -> None:
    report(await seat.process.revert(_number(number) if number else _newest_in_force(seat.process)), False)


@_command("/rollback [N]", "return to a generation; by default, as shipped")
async def _rollback(seat: Seat, number: str) -> None:
    generation = _number(number or "0")
    if seat.keyboard:
        answer = await seat.keyboard.ask(f"Undo every change after generation {generation}? [y/N] ")
        if answer.lower() not in ("y", "yes"):
            note("Nothing changed.")
            return
    elif not number:
        raise ConfigError("A pipe cannot be asked to confirm, so name the generation: /rollback 0")
    report(await seat.process.rollback(generation), False)


@_command("/budget", "show today's spending and its limits")
async def _budget(seat: Seat, _: str) -> None:
    rows = [
        [what.replace("_", " "), f"{round(each['used'], 4):,}", f"{each['limit']:,}"]
        for what, each in seat.process.status()["today"].items()
    ]
    say_table(["TODAY", "USED", "LIMIT"], rows)


@_command("/pending", "show what waits for your decision")
async def _pending(seat: Seat, _: str) -> None:
    if not (waiting := seat.process.pending()):
        note("Nothing waits for you.")
    for approval in waiting:
        show_approval(approval)


@_command("/approve [ID]", "approve it")
async def _approve(seat: Seat, text: str) -> None:
    approval = text or _only_pending(seat)
    await _decide(seat, approval, seat.process.approve(approval), "approved")


@_command("/reject [ID] [REASON]", "reject it, and tell the model why")
async def _reject(seat: Seat, text: str) -> None:
    approval, _, reason = text.partition(" ")
    # A mistyped id must not pass for a reason, and so reject something else.
    if all(each.id != approval for each in seat.process.pending()) and not re.search(r"\d", approval):
        approval, reason = _only_pending(seat), text
    await _decide(seat, approval, seat.process.reject(approval, reason.strip()), "rejected")


async def _decide(seat: Seat, approval: str, decision: Awaitable[object], outcome: str) -> None:
    held = [run for run in seat.unfinished() if run.approval == approval]
    try:
        await decision
        note(f"{approval} is {outcome}.")
    except Refusal as refusal:
        warn(f"{approval} no longer passes the gate, so nothing changed: {refusal}")
    for run in held:
        await seat.carry_on(run)


def _only_pending(seat: Seat) -> str:
    ids = [each.id for each in seat.process.pending()]
    if len(ids) != 1:
        raise ConfigError(f"Say which: {', '.join(ids)}." if ids else "Nothing waits for you.")
    return ids[0]


def _objectives(seat: Seat) -> list[Run]:
    if not (runs := seat.objectives()):
        raise ConfigError("You have no unfinished objective. /self OBJECTIVE starts one.")
    return runs


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", text):
        raise ConfigError(f"{text[:50]!r} is not a generation's number. /log lists them.")
    return int(text)


def _newest_in_force(process: AgentProcess) -> int:
    with Store(process.home) as store:
        history = store.records(process.name).history
        files, reverts = history.tree().files, []
        for each in reversed(history.log(None)):
            before, after = history.before_and_after(each.generation)
            if each.kind == "revert":
                reverts.append((after, before))
            elif each.kind == "change" and (before, after) in reverts:
                reverts.remove((before, after))
            elif each.kind == "change" and after and all(files.get(p) == text for p, text in after.items()):
                return each.generation
    raise ConfigError("No change is left to undo.")
