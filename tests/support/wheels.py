"""Tiny wheels, and a uv that can see no others."""

import os
import zipfile
from pathlib import Path


def wheel(folder, name: str, version: str, modules: dict[str, str], requires=()) -> Path:
    """`modules` maps a module (`a`, `a.b`) or a file (`a/__init__.py`) to its source."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = {_file(module, modules): source for module, source in modules.items()}
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files[f"{stem}.dist-info/METADATA"] = "\n".join([*fields, *(f"Requires-Dist: {r}" for r in requires), ""])
    files[f"{stem}.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := Path(folder, f"{stem}-py3-none-any.whl"), "w") as archive:
        for inside, text in files.items():
            archive.writestr(inside, text)
    return path


def _file(module: str, modules: dict[str, str]) -> str:
    if "/" in module or module.endswith((".py", ".pth")):
        return module
    is_package = any(other.startswith(f"{module}.") for other in modules)
    return module.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def offline(monkeypatch, folder) -> None:
    """Until the test ends, uv installs only from `folder` and keeps no cache."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    settings = Path(folder, "uv.toml")
    settings.write_text("no-index = true\noffline = true\nno-cache = true\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("UV_FIND_LINKS", str(folder))
