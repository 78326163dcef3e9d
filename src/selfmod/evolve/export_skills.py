"""Each tool as an Agent Skill: a folder with a SKILL.md, the tool, and a script that runs it."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from pathlib import Path

from selfmod.core.digest import digest
from selfmod.core.needs import Needs
from selfmod.evolve.export_layout import PACKAGE
from selfmod.features.tools.paths import tool_path
from selfmod.features.tools.source import read_tool, with_imports
from selfmod.sandbox import guest

_SKILL = """\
---
name: {skill}
description: {description}
---

# {name}

Run this from the skill's folder, with the arguments as one JSON object. It prints the result as JSON.

```sh
{python} scripts/run.py '{{...}}'
```

The arguments follow this JSON Schema:

    {schema}

The code is in `scripts/tools/{name}.py`. It runs with no sandbox.{needs}
"""

_RUN = '''\
{header}"""Calls {name} with the JSON object in the first argument, or else on standard input."""

import asyncio
import json
import sys

import convert
from tools.{name} import {entry} as tool

arguments = json.loads(sys.argv[1] if len(sys.argv) > 1 else sys.stdin.read())
args, kwargs = convert.bind(tool, arguments)
print(convert.to_json(asyncio.run(convert.settle(tool(*args, **kwargs)))))
'''


def skills_of(names: Iterable[str], sources: Mapping[str, str]) -> dict[str, str]:
    files: dict[str, str] = {}
    converter = Path(guest.__file__).with_name("convert.py").read_text("utf-8")
    for name in names:
        tool, needed = read_tool(name, sources[name]), with_imports(name, sources)
        skill = re.sub(r"_+", "-", name.lower()).strip("-")
        if f"skills/{skill}/SKILL.md" in files:
            skill = f"{skill[:55].rstrip('-')}-{digest(name)[:8]}"
        needs = reduce(or_, (read_tool(*item).needs for item in needed.items()))
        description = " ".join(re.sub(r"[<>]", "", tool.spec.description).split()) or f"Runs the tool {name}."
        own = {
            "SKILL.md": _SKILL.format(
                skill=skill,
                name=name,
                description=json.dumps("".join(filter(str.isprintable, description)), ensure_ascii=False),
                python="uv run" if needs.packages else "python3",
                schema=json.dumps(tool.spec.parameters),
                needs=f" It declares:\n\n    {needs}" if needs else "",
            ),
            "scripts/run.py": _RUN.format(
                header=Needs(packages=needs.packages).header() if needs.packages else "",
                name=name,
                entry=tool.entry,
            ),
            "scripts/convert.py": converter,
            f"scripts/{PACKAGE}": "",
        }
        own |= {f"scripts/{tool_path(each)}": text for each, text in needed.items()}
        files |= {f"skills/{skill}/{path}": text for path, text in own.items()}
    return files
