"""What a model can call: the meta-tools, and the tools that the agent made."""

from selfmod.toolbox.tool import Caller
from selfmod.toolbox.toolbox import Toolbox

__all__ = ["Caller", "Toolbox"]
