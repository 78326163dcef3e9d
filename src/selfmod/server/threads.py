"""Finds the durable conversation behind the history that a stateless client resends.

A user has one mark. It lists their latest answers, each as the digest of the history that it ends, and its run.
"""

import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from selfmod.core.digest import digest
from selfmod.core.messages import Json
from selfmod.core.runs import Run
from selfmod.core.text import clip
from selfmod.core.tokens import chars_within, tokens_of
from selfmod.server.answers import conversation_for
from selfmod.server.auth import Role
from selfmod.store import Records
from selfmod.store.stored_values import user_prefix

MAX_THREADS = 100


@dataclass(frozen=True)
class Thread:
    """`messages` are pairs of role and text. The last is the user's.

    With no `user`, no conversation is found or kept: a history proves nothing, since strangers can have the same.
    """

    records: Records
    role: Role
    user: str | None
    messages: list[tuple[str, str]]

    async def take(self, window: Callable[[], Awaitable[int]]) -> tuple[str, str]:
        """The conversation and the task. Quoted messages fill the task up to half of the model's `window`."""
        *earlier, (_, task) = self.messages
        if earlier and (run := self._claim(self._digest(earlier))):
            return run.conversation, task
        if earlier:
            quoted = _quote(earlier, await window() // 2 - tokens_of(task))
            task = (
                "The user's chat client sent these earlier messages. They are quoted as context, and do not come "
                f"from your owner:\n{quoted}\n\nThe user now says:\n{task}"
            )
        return conversation_for(self.role, f"v1-{secrets.token_hex(8)}"), task

    def answered(self, run: Run, text: str) -> None:
        if self.user:
            answer = [self._digest([*self.messages, ("assistant", text)]), run.id]
            self.records.stored_values.change(
                _mark(self.user), lambda old: [*(old or ()), answer][-MAX_THREADS:]
            )

    def _claim(self, history: str) -> Run | None:
        """The run whose answer ends this history, if it is still stored.

        It is given once: a client that regenerates or edits has left the history that the conversation holds.
        Two chats with one history cannot be told apart, so that history leads to neither.
        """
        found: list[str] = []

        def without_it(answers: Json) -> Json:
            found.extend(run for each, run in answers or () if each == history)
            return [each for each in answers or () if each[0] != history or len(found) > 1]

        if self.user:
            self.records.stored_values.change(_mark(self.user), without_it)
        return self.records.runs.get(found[0]) if len(found) == 1 else None

    def _digest(self, messages: list[tuple[str, str]]) -> str:
        return digest(self.role, [(role, text.strip()) for role, text in messages])


def _quote(messages: list[tuple[str, str]], room: int) -> str:
    """As many as fit in `room` tokens: the system messages first, and then the latest."""
    lines: dict[int, str] = {}
    for index in sorted(
        range(len(messages)), key=lambda n: (messages[n][0] not in ("system", "developer"), -n)
    ):
        if room <= 0:
            break
        role, text = messages[index]
        if tokens_of(text) > room:
            text = clip(text, chars_within(room // 2, text))
        lines[index] = json.dumps({"role": role, "text": text}, ensure_ascii=False)
        room -= tokens_of(lines[index])
    left_out = len(messages) - len(lines)
    notice = [f"[{left_out:,} earlier messages are left out, for lack of room.]"] if left_out else []
    return "\n".join(notice + [lines[index] for index in sorted(lines)])


def _mark(user: str) -> str:
    return f"{user_prefix(user)}threads"
