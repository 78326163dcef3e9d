"""What every patch must obey before any of its code runs."""

from selfmod.core.errors import Conflict, Refusal
from selfmod.core.secrets import Secrets
from selfmod.core.text import clip
from selfmod.core.tree import Patch, Tree
from selfmod.gate.files import Change, Layout
from selfmod.services import Services
from selfmod.store.history import History


def enforce(services: Services, layout: Layout, change: Change) -> None:
    """Raise `Refusal` for the first rule that the change breaks."""
    patch = change.patch
    if patch.author == "agent":
        _agent_may(services, patch)
        for path in patch.edits:
            if any(
                layout.kind_of(path).owner(path, text) not in (None, patch.user)
                for text in change.texts(path)
            ):
                raise Refusal(f"{clip(path, 200)} is not yours to change: it is another user's, or would be.")
    _no_conflict(patch, change.before, services.records.history)
    if patch.kind == "rollback":
        return  # A whole snapshot passed these rules once, and the way back must stay open.
    for path, text in patch.edits.items() if patch.kind == "change" else ():
        _no_secret(services.secrets, f"{path}\n{text or ''}")
        if text is not None:
            layout.kind_of(path)
    for kind in layout.kinds:
        (kind.enforce if patch.kind == "change" else kind.enforce_revert)(change)


def _no_conflict(patch: Patch, tree: Tree, history: History) -> None:
    if tree.generation == patch.base:
        return
    if patch.kind == "rollback":
        raise Conflict("the agent changed just now. Look at its log, then roll back again.")
    for change in history.changes_to(patch.edits, after=patch.base):
        # A run knows what it did.
        if patch.run is None or change.run != patch.run or change.author != "agent":
            path = min(patch.edits.keys() & change.paths)
            raise Conflict(
                f"conflict: {path} changed in generation {change.generation}, after you read it. "
                "Look at it as it is now, then try again."
            )


def _agent_may(services: Services, patch: Patch) -> None:
    config = services.config
    if not config.is_open:
        raise Refusal("this agent is in strict mode, so it cannot change itself.")
    if patch.role == "spark":
        raise Refusal("a spark cannot change the agent.")
    limit = config.open_mode.max_rebuilds
    if limit is not None and services.records.history.rebuilds() >= limit:
        raise Refusal(f"max_rebuilds is {limit}, and you have used them all. Work with what you have.")
    if any(case.startswith("owner") for case in patch.supersedes):
        raise Refusal("the owner's checks cannot be superseded. Mend the code.")


def _no_secret(secrets: Secrets, text: str) -> None:
    if name := secrets.found_in(text):
        raise Refusal(
            f"this holds the secret {name}. Write its handle, {secrets.handle(name)}, in its place."
        )
