"""Keeps an agent that is being measured from having any effect outside."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.text import clip


@dataclass
class TrialIsolation:
    """What a trial may reach: in each conversation, the `pages` by URL, and with `live_reads` any GET or HEAD.

    `blocked` names the conversations that asked for more.
    """

    live_reads: bool = False
    pages: dict[str, Mapping[str, str]] = field(default_factory=dict)
    blocked: set[str] = field(default_factory=set)

    def block(self, conversation: str, what: str) -> NoReturn:
        self.blocked.add(conversation)
        raise Refusal(f"this is a trial run, which cannot reach the outside world: {clip(what, 200)}.")

    def page_for(self, conversation: str, request: dict[str, Json]) -> str | None:
        """None if the request may go out."""
        method, url = request.get("method"), str(request.get("url"))
        if method == "GET" and url in (pages := self.pages.get(conversation, {})):
            return pages[url]
        if not (self.live_reads and method in ("GET", "HEAD")):
            self.block(conversation, f"{method} {url}")
        return None
