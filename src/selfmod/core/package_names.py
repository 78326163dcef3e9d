"""The names of packages, as owners grant them and tools declare them."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+)$", re.IGNORECASE)
URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?[^\s`)]+")
_MODULES = {
    "beautifulsoup4": "bs4",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "pil",
    "pymupdf": "fitz",
    "pyyaml": "yaml",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}


def normalize_requirement(text: str) -> str:
    """A package's canonical name, with its extras and version bounds. Raises `ValueError` for anything else."""
    try:
        requirement = Requirement(text.strip())
    except InvalidRequirement:
        requirement = None
    # To uv, a name that ends like an archive is a file.
    if not requirement or requirement.url or requirement.marker or _ARCHIVE.search(requirement.name):
        raise ValueError(
            f"{URL_CREDENTIALS.sub('', text[:2000])[:100]!r} is not a package. Give a name with optional extras "
            "and versions, like pandas[excel]>=2, and no URL, path, option or marker."
        )
    extras = f"[{','.join(sorted(_extras(requirement)))}]" if requirement.extras else ""
    return f"{canonicalize_name(requirement.name)}{extras}{requirement.specifier}"


def package_covers(grant: str, wanted: str) -> bool:
    """Versions are left to the installer, which is given the bounds of both."""
    granted, asked = Requirement(grant), Requirement(wanted)
    same = canonicalize_name(granted.name) == canonicalize_name(asked.name)
    return same and _extras(asked) <= _extras(granted)


def provides(requirement: str, module: str) -> bool:
    """A guess at whether the package holds `module`, good enough for a hint."""
    name: str = canonicalize_name(Requirement(requirement).name)
    guesses = (name, name.removeprefix("python-"), name.removeprefix("py"), name.partition("-")[0])
    return canonicalize_name(module.partition(".")[0]) in (*guesses, _MODULES.get(name))


def _extras(requirement: Requirement) -> set[str]:
    return set(map(canonicalize_name, requirement.extras))
