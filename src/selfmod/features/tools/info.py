"""What an owner is told about a tool: how far it can be trusted, and whether it is switched on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.needs import Needs
from selfmod.features.tools.calls import switch_on, verify
from selfmod.features.tools.catalog import Bundle, Catalog
from selfmod.features.tools.checks import fingerprint
from selfmod.features.tools.probation import on_probation
from selfmod.features.tools.source import read_tool
from selfmod.features.tools.toolset import ToolSet
from selfmod.sandbox import retry_if_lost


@dataclass(frozen=True)
class ToolInfo:
    """The figures are of its current version. `off` is the reason that it is switched off, if it is.

    `user` is set if it is that user's own.
    """

    name: str
    author: Literal["agent", "owner", "built-in"]
    description: str
    parameters: dict[str, Json]
    source: str
    needs: Needs
    standing: Literal["untested", "self-tested", "owner-checked"] = "untested"
    probation: bool = False
    irreversible: bool = False
    calls: int = 0
    failures: int = 0
    mean_ms: float | None = None
    off: str | None = None
    user: str | None = None


def switched_on(tools: ToolSet, catalog: Catalog, off: dict[str, str]) -> list[Bundle]:
    """The owner's tools and then the agent's, each in order of name."""
    return [bundle for name in catalog.sources if not _why_off(tools, bundle := catalog.bundle(name), off)]


def describe(tools: ToolSet, catalog: Catalog, names: Iterable[str]) -> list[ToolInfo]:
    """Those of `names` that the catalog has, shadowed ones too."""
    off, infos = tools.records.versions.switched_off(), []
    for name in names:
        if name in catalog.sources:
            infos.append(_info(tools, catalog.bundle(name), off))
        if source := catalog.shadowed.get(name):
            file, reason = read_tool(name, source), "a tool of the owner's has its name"
            infos.append(
                ToolInfo(
                    name,
                    "agent",
                    file.spec.description,
                    file.spec.parameters,
                    source,
                    file.needs,
                    off=reason,
                    user=catalog.user,
                )
            )
    return infos


async def review_all(tools: ToolSet) -> None:
    """Try again the tools that are switched off, and run the owner's checks on those that have not had them."""
    some_off = bool(tools.records.versions.switched_off())
    for catalog in tools.catalogs().values():
        names = catalog.own if catalog.user else catalog.sources
        for name in [name for name in names if some_off or name in tools.config.checks]:
            await review(tools, catalog.bundle(name))


async def review(tools: ToolSet, bundle: Bundle) -> None:
    if bundle.name in tools.owned.functions or tools.lacking(bundle):
        return
    with suppress(Refusal):  # It stays switched off, with its reason.
        await verify(tools, bundle)
        if bundle.digest in tools.records.versions.switched_off() and await retry_if_lost(
            partial(_loads, tools, bundle)
        ):
            switch_on(tools, bundle)


async def _loads(tools: ToolSet, bundle: Bundle) -> bool:
    async with tools.trial_worker(bundle, "") as worker:
        return not (await worker.load(bundle.code)).fault


def _why_off(tools: ToolSet, bundle: Bundle, off: dict[str, str]) -> str | None:
    if lacking := tools.lacking(bundle):
        return f"the owner does not grant: {lacking}"
    return off.get(bundle.digest) if off else None


def _info(tools: ToolSet, bundle: Bundle, off: dict[str, str]) -> ToolInfo:
    name, owned = bundle.name, tools.owned
    record = tools.records.versions.get(bundle.key, bundle.version)
    checked = record.verified is not None and record.verified == fingerprint(tools, bundle)
    return ToolInfo(
        name=name,
        author="built-in" if name in owned.built_in else "owner" if name in owned.sources else "agent",
        description=bundle.spec.description,
        parameters=bundle.spec.parameters,
        source="" if name in owned.functions else bundle.code.sources[name],
        needs=bundle.needs,
        standing="owner-checked" if checked else "self-tested" if record.tested else "untested",
        probation=name not in owned.sources and bool(on_probation(tools, bundle)),
        irreversible=tools.is_irreversible(bundle),
        calls=record.calls,
        failures=record.failures,
        mean_ms=round(record.seconds * 1000 / record.calls, 2) if record.calls else None,
        off=_why_off(tools, bundle, off),
        user=bundle.user,
    )
