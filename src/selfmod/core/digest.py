"""A stable hash of JSON values."""

import hashlib
import json

from selfmod.core.messages import Json


def digest(*parts: Json) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
