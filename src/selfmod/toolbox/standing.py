"""How far each tool can be trusted, and whether it is switched on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

from selfmod.core.errors import Refusal
from selfmod.core.messages import Json
from selfmod.core.needs import Needs
from selfmod.core.toolfile import read_tool
from selfmod.gate import Kit
from selfmod.gate.catalog import Bundle, Catalog
from selfmod.gate.checks import fingerprint
from selfmod.gate.probation import on_probation
from selfmod.sandbox import retry_if_lost
from selfmod.toolbox.running import switch_on, verify


@dataclass(frozen=True)
class ToolInfo:
    """The figures are of its current version. `off` is the reason that it is switched off, if it is."""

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


def switched_on(kit: Kit, catalog: Catalog, off: dict[str, str]) -> list[Bundle]:
    """The owner's tools and then the agent's, each in order of name."""
    return [bundle for name in catalog.sources if not _why_off(kit, bundle := catalog.bundle(name), off)]


def describe(kit: Kit, only: Collection[str] | None = None) -> list[ToolInfo]:
    catalog, off = kit.catalog(), kit.records.versions.switched_off()
    infos = [
        _info(kit, catalog.bundle(name), off) for name in catalog.sources if only is None or name in only
    ]
    for name, source in catalog.shadowed.items():
        if only is not None and name not in only:
            continue
        file, reason = read_tool(name, source), "a tool of the owner's has its name"
        infos.append(
            ToolInfo(
                name, "agent", file.spec.description, file.spec.parameters, source, file.needs, off=reason
            )
        )
    return infos


async def review(kit: Kit, only: str | None = None) -> None:
    """Try again the tools that are switched off, and run the owner's checks on those that have not had them."""
    catalog, off = kit.catalog(), kit.records.versions.switched_off()
    for name in [only] if only else catalog.sources if off else kit.config.checks:
        if (
            name not in catalog.sources
            or name in kit.owned.functions
            or kit.lacking(catalog.bundle(name).needs)
        ):
            continue
        bundle = catalog.bundle(name)
        try:
            await verify(kit, bundle)
            if bundle.digest in off and await retry_if_lost(partial(_loads, kit, bundle)):
                switch_on(kit, bundle)
        except Refusal:
            continue  # It stays switched off, with its reason.


async def _loads(kit: Kit, bundle: Bundle) -> bool:
    async with kit.trial_worker(bundle, "") as worker:
        return not (await worker.load(bundle.code)).fault


def _why_off(kit: Kit, bundle: Bundle, off: dict[str, str]) -> str | None:
    if lacking := kit.lacking(bundle.needs):
        return f"the owner does not grant: {lacking}"
    return off.get(bundle.digest) if off else None


def _info(kit: Kit, bundle: Bundle, off: dict[str, str]) -> ToolInfo:
    name, owned = bundle.name, kit.owned
    record = kit.records.versions.get(name, bundle.version)
    checked = record.verified is not None and record.verified == fingerprint(kit, bundle)
    return ToolInfo(
        name=name,
        author="built-in" if name in owned.built_in else "owner" if name in owned.sources else "agent",
        description=bundle.spec.description,
        parameters=bundle.spec.parameters,
        source="" if name in owned.functions else bundle.code.sources[name],
        needs=bundle.needs,
        standing="owner-checked" if checked else "self-tested" if record.tested else "untested",
        probation=name not in owned.sources and bool(on_probation(kit, bundle)),
        irreversible=kit.is_irreversible(bundle),
        calls=record.calls,
        failures=record.failures,
        mean_ms=round(record.seconds * 1000 / record.calls, 2) if record.calls else None,
        off=_why_off(kit, bundle, off),
    )
