"""The services that every part of one agent stands on. They know no feature, and nothing changes them."""

import inspect
from dataclasses import dataclass
from pathlib import Path

from selfmod.authority.budget import Budget
from selfmod.authority.grants import Grants
from selfmod.authority.packages import Packages
from selfmod.authority.trial_isolation import TrialIsolation
from selfmod.core.clock import Clock
from selfmod.core.config import ProcessConfig
from selfmod.core.hosts import covers
from selfmod.core.model import Model
from selfmod.core.paths import user_path
from selfmod.core.secrets import Secrets
from selfmod.models import DEFAULT_MODEL
from selfmod.sandbox import Sandbox, Scope
from selfmod.store import Records, Store


@dataclass(frozen=True)
class Services:
    """Relative paths start in `base`. `scope` has the limits of a call. Only a trial copy has an `isolation`."""

    config: ProcessConfig
    records: Records
    clock: Clock
    sandbox: Sandbox
    scope: Scope
    secrets: Secrets
    budget: Budget
    grants: Grants
    packages: Packages
    base: Path
    home: Path
    parent: str | None
    isolation: TrialIsolation | None = None

    def models(self, preferred: str | None = None) -> dict[str, str | Model]:
        """Those that a program may choose, by name. The first is the default."""
        first = (
            preferred or self.records.model.get(self.configured_model) or self.config.model or DEFAULT_MODEL
        )
        return {each if isinstance(each, str) else each.name: each for each in (first, *self.config.models)}

    @property
    def configured_model(self) -> str:
        model = self.config.model or DEFAULT_MODEL
        return model if isinstance(model, str) else model.name

    def is_marked(self, name: str) -> bool | None:
        """Whether the owner has marked a tool as irreversible. None if they have not said."""
        cost = self.config.budget.tool_costs.get(name)
        return cost.irreversible if cost else None

    def trusts(self, source: str) -> bool:
        """`source` is a host, a folder, or such as `command NAME`, `trigger ID`, `server NAME` or `agent NAME`."""
        if source.startswith("/"):
            return any(
                Path(source).is_relative_to((self.base / user_path(each)).resolve())
                for each in self.config.trusted
            )
        return any(
            each == source or (" " not in each + source and covers(each, source))
            for each in self.config.trusted
        )


def services_for(
    name: str,
    config: ProcessConfig,
    store: Store,
    sandbox: Sandbox,
    clock: Clock,
    manifest: Path | None,
    parent: str | None,
) -> Services:
    """Raises `ConfigError` for a grant that cannot be used."""
    records, base = store.records(name), manifest.parent if manifest else Path.cwd()

    def private() -> dict[Path, str]:
        others = {Path(path): f"the manifest of {agent}" for agent, path in store.agents().items() if path}
        own = {manifest: "the agent's manifest"} if manifest else {}
        return (
            {path: what for path, what in others.items() if path.exists()}
            | own
            | {store.home: "selfmod's state"}
        )

    return Services(
        config,
        records,
        clock,
        sandbox,
        Scope(name, "", confined=config.open_mode.sandbox_custom_tools, **config.sandbox.model_dump()),
        _secrets(config),
        Budget(config.budget, store.records(parent) if parent else records, records.runs, clock),
        Grants(config.grants, base, private, _owners_code(config, base)),
        Packages(store.home / "packages"),
        base,
        store.home,
        parent,
    )


def _secrets(config: ProcessConfig) -> Secrets:
    # These are only ever redacted: they have no hosts, and the model is not told of them.
    hidden = [each.hmac_secret.get_secret_value() for each in config.triggers if each.hmac_secret]
    hidden += [value for server in config.servers.values() for value in server.credentials()]
    named = {key: (each.value.get_secret_value(), each.hosts) for key, each in config.secrets.items()}
    return Secrets(
        named | {f"_{number}": (value, ()) for number, value in enumerate(hidden) if len(value) >= 8}
    )


def _owners_code(config: ProcessConfig, base: Path) -> dict[Path, str]:
    """The files of the owner's tools, which no grant may let the agent write."""
    paths = {}
    for tool in config.tools:
        if not callable(tool):
            paths[base / user_path(tool)] = f"the owner's tool {Path(tool).stem}"
        elif file := getattr(inspect.getmodule(tool), "__file__", None):
            paths[Path(file)] = f"the code of the owner's tool {getattr(tool, '__name__', tool)}"
    return paths
