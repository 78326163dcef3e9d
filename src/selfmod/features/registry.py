"""The one list of features. Its order is that of the meta-tools, and of the sections of the system prompt."""

from selfmod.features.base import Feature, meta_tools_of
from selfmod.features.capabilities import CapabilitiesFeature
from selfmod.features.children import ChildrenFeature
from selfmod.features.library import LibraryFeature
from selfmod.features.memory import MemoryFeature
from selfmod.features.mission import MissionFeature
from selfmod.features.program import ProgramFeature
from selfmod.features.prompts import PromptsFeature
from selfmod.features.servers import ServersFeature
from selfmod.features.source import SourceFeature
from selfmod.features.sparks import SparksFeature
from selfmod.features.tools import ToolsFeature
from selfmod.features.triggers import TriggersFeature

FEATURES: list[type[Feature]] = []


def register(*features: type[Feature]) -> None:
    """Give these to every agent that is started from now on."""
    for feature in features:
        if (feature.folders or feature.files) and feature.owner is Feature.owner:
            raise TypeError(
                f"{feature.__name__} has files, so it must say who owns each. Define its `owner`."
            )
        if taken := _claims(feature) & {claim for each in FEATURES for claim in _claims(each)}:
            raise TypeError(f"{feature.__name__} claims {min(taken)}, which another feature has.")
        FEATURES.append(feature)


def _claims(feature: type[Feature]) -> set[str]:
    return {*feature.folders, *feature.files, *meta_tools_of(feature)}


register(
    ToolsFeature,
    CapabilitiesFeature,
    PromptsFeature,
    MemoryFeature,
    SparksFeature,
    SourceFeature,
    ProgramFeature,
    TriggersFeature,
    ServersFeature,
    ChildrenFeature,
    MissionFeature,
    LibraryFeature,
)
