"""The `agent` interface: all that program.py can see and do. Import it as `selfmod.agent`.

The host calls `async def step(agent)` again and again, until it returns True. A step must give each call of the
model's reply a result, by `dispatch` or `resolve`. A step that is cut short is run again from its start: `ask` and
`consult` then give what they gave before, and finished calls are not repeated. So let nothing else, such as the
clock, decide a call's arguments.

Before an edit lands, it is rehearsed with a scripted model that answers every `ask` and `consult` with "It is Paris."
So cap any review at a few rounds, and have a fallback for an answer that you cannot parse.

A program has the standard library, and no files, network or commands: for those it `use`s a tool. Budgets, grants,
approvals, secrets and the journal are enforced by the host. Misuse of this interface raises `ValueError`.
"""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any


class ContextOverflow(Exception):
    """The request does not fit in the model's context."""


@dataclass(frozen=True)
class Tool:
    """A tool as the model sees it. `parameters` is a JSON Schema, or just its properties."""

    name: str
    description: str
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    json: str

    @property
    def arguments(self) -> dict[str, Any]:
        """Empty if the model's JSON is malformed."""
        try:
            arguments = json.loads(self.json)
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[Call]


@dataclass(frozen=True)
class Result:
    text: str
    ok: bool


@dataclass(frozen=True)
class Message:
    """`role` is user, note, assistant or tool."""

    role: str
    text: str


class Agent:
    task: str
    """What the user asked for."""
    user: str
    steps: int
    """How many steps this run has finished."""
    generation: int
    models: list[str]
    """Those that `ask` may name. The first is the default."""
    system_prompt: str
    tools: list[Tool]
    """The host's tools: the meta-tools, the owner's and your own in tools/."""
    context_used: float
    """Roughly what share of the default model's context the next request will take."""
    state: dict[str, Any]
    """Up to 64 kB of JSON for you. It is saved after each step, and lasts as long as the conversation."""
    answer: str | None
    """Set it to answer with something other than the last reply's text."""

    def __init__(self, send: Callable[[str, dict[str, Any]], Awaitable[Any]], **view: Any) -> None:
        self._send = send
        self._given = (view["system_prompt"], {id(tool) for tool in view["tools"]}, view["tools"])
        vars(self).update(view, tools=list(view["tools"]), answer=None)

    async def ask(
        self,
        *,
        system: str | None = None,
        tools: Sequence[Tool] | None = None,
        model: str | None = None,
        recent: int | None = None,
        quiet: bool = False,
    ) -> Reply:
        """The model's next reply, which joins the conversation. Raises `ContextOverflow`.

        The owner's instructions and entries are put back if `system` leaves them out. `recent` sends only the
        task and about that many of the latest messages. `quiet` keeps the text from streaming to the user.
        """
        system = self.system_prompt if system is None else system
        prompt, known, _ = self._given
        offered = [t.name if id(t) in known else vars(t) for t in (self.tools if tools is None else tools)]
        options = {"model": model, "recent": recent, "quiet": quiet}
        reply = await self._request(
            "ask", system=None if system == prompt else system, tools=offered, **options
        )
        return Reply(reply["text"], [Call(*call) for call in reply["calls"]])

    async def dispatch(self, calls: Sequence[Call]) -> list[Result]:
        """Have the host run these calls, side by side, and give each its result."""
        return [Result(*each) for each in await self._request("dispatch", ids=[call.id for call in calls])]

    async def resolve(self, call: Call, result: Any, ok: bool = True) -> None:
        """Give a call its result yourself, as for a tool that this program defines. All but text goes as JSON."""
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
        await self._request("resolve", call_id=call.id, text=text, ok=ok)

    async def use(self, name: str, /, **arguments: Any) -> Result:
        """Call one of `tools` yourself, unseen by the model. It is budgeted and confirmed like the model's calls."""
        return Result(*await self._request("use", name=name, arguments=json.dumps(arguments)))

    async def consult(self, text: str, *, system: str = "", model: str | None = None) -> str:
        """Ask a model a question on the side, with no tools and nothing of the conversation."""
        return str(await self._request("consult", text=text, system=system, model=model))

    async def note(self, text: str) -> None:
        """Add a message to the conversation, for the model to read."""
        await self._request("note", text=text)

    async def history(self, recent: int = 20) -> list[Message]:
        """The latest messages, oldest first."""
        return [Message(*each) for each in await self._request("history", recent=recent)]

    async def compact(self, must: bool = False) -> None:
        """Replace the older messages with a summary. Unless it `must`, it does nothing if little would be saved."""
        await self._request("compact", must=must)

    async def _request(self, name: str, /, **payload: Any) -> Any:
        answer = await self._send(name, payload)
        if "error" in answer:
            raise (ContextOverflow if answer.get("overflow") else ValueError)(answer["error"])
        return answer["value"]
