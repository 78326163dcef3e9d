"""Loads a manifest from its file."""

import os

from selfmod.core.config.manifest import MAX_BYTES, Manifest
from selfmod.core.errors import ConfigError
from selfmod.core.paths import user_path
from selfmod.models import require_models


def load_manifest(path: str | os.PathLike[str]) -> Manifest:
    file = user_path(path)
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}. `selfmod init` writes a manifest.") from None
    manifest = Manifest(content, file.absolute(), os.environ)
    require_models(manifest.config, manifest.error)
    return manifest
