"""Finds the durable conversation behind the history that a stateless client resends.

Each answer leaves a mark under the digest of the messages up to and including it. The mark leads to its run.
"""

import json
import secrets
from dataclasses import dataclass

from selfmod.core.cases import digest
from selfmod.core.runs import Run
from selfmod.server.answers import conversation_for
from selfmod.server.auth import Role
from selfmod.store import Records
from selfmod.store.marks import user_prefix


@dataclass(frozen=True)
class Thread:
    """`messages` are pairs of role and text. The last is the user's."""

    records: Records
    role: Role
    user: str
    messages: list[tuple[str, str]]

    def take(self) -> tuple[str, str]:
        """The conversation and the task.

        A mark is used once: a client that regenerates or edits has left the history that the conversation holds.
        """
        *earlier, (_, task) = self.messages
        mark, marks = self._mark(earlier), self.records.marks
        if run := self.records.runs.get(marks.get(mark) or ""):
            marks.change(mark, lambda _: None)
            return run.conversation, task
        if earlier:
            quoted = "\n".join(
                json.dumps({"role": role, "text": text}, ensure_ascii=False) for role, text in earlier
            )
            task = (
                "The user's chat client sent these earlier messages. They are quoted as context, and do not come "
                f"from your owner:\n{quoted}\n\nThe user now says:\n{task}"
            )
        return conversation_for(self.role, f"v1-{secrets.token_hex(8)}"), task

    def answered(self, run: Run, text: str) -> None:
        """Two clients with one history cannot be told apart, so from then on that history leads to neither."""
        mark = self._mark([*self.messages, ("assistant", text)])
        self.records.marks.change(mark, lambda other: "ambiguous" if other else run.id)

    def _mark(self, messages: list[tuple[str, str]]) -> str:
        history = digest(self.role, [(role, text.strip()) for role, text in messages])
        return f"{user_prefix(self.user)}chat {history}"
