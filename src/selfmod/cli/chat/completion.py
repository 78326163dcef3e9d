"""Completes commands and their arguments."""

from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit import completion
from prompt_toolkit.document import Document

from selfmod.cli.chat.commands import COMMANDS
from selfmod.cli.chat.session import ChatSession
from selfmod.cli.terminal import safe
from selfmod.core.errors import SelfmodError


class Completion(completion.Completer):
    def __init__(self, session: ChatSession) -> None:
        self._session = session

    def get_completions(
        self, document: Document, complete_event: completion.CompleteEvent
    ) -> Iterator[completion.Completion]:
        if not document.text.startswith("/"):
            return
        name, space, argument = document.text_before_cursor.partition(" ")
        typed = argument if space else name
        with suppress(SelfmodError):
            choices = self._arguments(name) if space else {n: each.help for n, each in COMMANDS.items()}
            for choice, about in choices.items():
                if choice.startswith(typed):
                    meta = " ".join(safe(about[:70]).split())
                    yield completion.Completion(safe(choice), -len(typed), display_meta=meta)

    def _arguments(self, name: str) -> dict[str, str]:
        process = self._session.process
        match name:
            case "/model":
                return dict.fromkeys(process.models(), "")
            case "/tools":
                return {tool.name: tool.description for tool in process.tools(user=self._session.user)}
            case "/diff" | "/undo" | "/rollback":
                return {str(each.generation): each.reason for each in reversed(process.log(100))}
            case "/approve" | "/reject":
                return {each.id: each.reason for each in process.pending()}
        return {}
