"""An editor of a manifest's YAML that changes values and keeps comments, order and quoting."""

import io
import re
from collections.abc import Mapping
from copy import deepcopy
from difflib import SequenceMatcher

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.scalarstring import (
    DoubleQuotedScalarString,
    FoldedScalarString,
    LiteralScalarString,
    ScalarString,
)
from ruamel.yaml.tokens import CommentToken, ScalarToken

from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.server.manifests.editable_keys import Value

_BOM = "\ufeff"
_UNREADABLE = (YAMLError, RecursionError, ValueError, KeyError, TypeError, AttributeError)


def keys_of(text: str) -> dict[str, Json]:
    """With no variable filled in. The parser's complaint is left out, since it may quote a secret."""
    try:
        data = YAML(typ="safe", pure=True).load(text)
    except _UNREADABLE:
        data = None
    if not isinstance(data, dict):
        raise ConfigError(
            "The manifest is not valid YAML. `selfmod validate` says where; mend it in an editor."
        )
    return data


def rewritten(text: str, changes: Mapping[str, Value]) -> str:
    """None leaves a key blank, which means its default. To remove the key would take its comments along."""
    mark = _BOM if text.startswith(_BOM) else ""
    source = text.removeprefix(mark).replace("\r\n", "\n")
    wanted, yaml = keys_of(source), _styled_like(source)
    document = yaml.load(source)
    before = _dumped(yaml, yaml.load(source))
    for key, value in changes.items():
        *sections, name = key.split(".")
        node, plain = document, wanted
        for section in sections:
            if not isinstance(node.get(section), dict):
                if value is None:
                    break
                if node.get(section) is not None:
                    raise ConfigError(f"`{section}` is written as a single value. Change it in an editor.")
                node[section], plain[section] = CommentedMap(), {}
            plain[section] = deepcopy(plain[section])
            node, plain = node[section], plain[section]
        else:
            if value is not None or name in node:
                _assign(node, name, _scalar(value, node.get(name)))
                plain[name] = value
    after = _dumped(yaml, document)
    for result in (_merged(source, before, after), after):
        if _means(result, wanted) and _comments(source) <= _comments(result):
            return mark + (result.replace("\n", "\r\n") if "\r\n" in text else result)
    raise ConfigError("This change would disturb other parts of the manifest. Make it in an editor.")


def _styled_like(text: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1_000_000
    yaml.explicit_start = bool(re.search(r"(?m)^---", text))
    nested = re.search(r"(?m)^\w+:[ ]*(?:#.*)?\n(?:[ ]*(?:#.*)?\n)*( +)\w", text)
    listed = re.search(r"(?m)^( *)\w+:[ ]*(?:#.*)?\n\1( *)- ", text)
    offset = len(listed[2]) if listed else 2
    yaml.indent(mapping=len(nested[1]) if nested else 2, sequence=offset + 2, offset=offset)
    return yaml


def _dumped(yaml: YAML, document: Json) -> str:
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


def _assign(node: CommentedMap, name: str, new: Json) -> None:
    """ruamel keeps the comment on a block's first line with the block, and any other with the key."""
    old, node[name] = node.get(name), new
    blocks: Json = (LiteralScalarString, FoldedScalarString)
    slots = node.ca.items.get(name) or [None] * 4
    if not isinstance(old, blocks) and not isinstance(new, blocks):
        return
    after = " " * slots[2].column + slots[2].value if slots[2] else ""
    if isinstance(old, blocks):
        beside = getattr(old, "comment", None) or ""
    else:
        beside, _, after = after.lstrip(" ").partition("\n")
        beside = beside and f"  {beside}"
    if isinstance(new, blocks):
        new.comment, slots[3] = beside or None, [beside] if beside else None
    elif beside or after:
        after = f"{beside.strip()}\n{after}"
    slots[2] = CommentToken(after, CommentMark(0)) if after else None
    node.ca.items[name] = slots


def _scalar(value: Value, old: Json) -> Json:
    """Text keeps the quoting that the key had, where that can hold it."""
    if not isinstance(value, str):
        return value
    if (
        not value.replace("\n", "").isprintable()
        or value[:1].isspace()
        or not value
        or value.endswith("\n\n")
    ):
        return DoubleQuotedScalarString(value)
    if "\n" in value:
        return LiteralScalarString(value)
    return type(old)(value) if isinstance(old, ScalarString) else value


def _merged(source: str, before: str, after: str) -> str:
    """ruamel respells some lines, such as `True` or `[ a ]`. Those that the edit did not touch are put back."""
    own, old, new = (text.removesuffix("\n").split("\n") for text in (source, before, after))
    edits = [
        op[1:] for op in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if op[0] != "equal"
    ]
    splices = [(start, end, new[low:high]) for start, end, low, high in edits]
    for tag, start, end, low, high in SequenceMatcher(None, old, own, autojunk=False).get_opcodes():
        parts = [(start, end, own[low:high])]
        if end - start == high - low:
            parts = [(start + n, start + n + 1, [own[low + n]]) for n in range(end - start)]
        if tag != "equal":
            splices += [part for part in parts if all(e[1] <= part[0] or e[0] >= part[1] for e in edits)]
    for start, end, lines in sorted(splices, reverse=True):
        old[start:end] = lines
    return "\n".join(old) + "\n"


def _means(text: str, wanted: dict[str, Json]) -> bool:
    """Not so if, say, an alias has carried the change to a second key."""
    try:
        return keys_of(text) == wanted
    except ConfigError:
        return False


def _comments(text: str) -> set[str]:
    """Scalars are cut out first, since a # inside one is text. A block's first line may end in a real comment."""
    kept, end = [], 0
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, ScalarToken):
            start = token.start_mark.index
            if token.style in ("|", ">"):
                start += len(text[start : token.end_mark.index].partition("\n")[0])
            kept.append(text[end:start])
            end = token.end_mark.index
    return {found.strip() for found in re.findall("#.*", "\n".join([*kept, text[end:]]))}
