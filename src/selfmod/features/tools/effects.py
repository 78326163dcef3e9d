"""Says whether a call may have effects, before it is made. In doubt, it may."""

import ast
from functools import lru_cache

from selfmod.features.tools.catalog import Bundle
from selfmod.features.tools.toolset import ToolSet

# The ways in which urllib, http.client and requests are told to use another method than GET.
_SENDING = {"post", "put", "patch", "delete", "request", "putrequest", "send", "build_opener", "getattr"}
_SENDING_ATTRIBUTES = {"data", "method", "get_method"}
_SENDING_WITH_DATA = {"urlopen", "urlretrieve", "Request"}
_HARMLESS_KEYWORDS = {"headers", "timeout", "context"}


def has_effects(tools: ToolSet, bundle: Bundle) -> bool:
    needs = bundle.needs
    if tools.is_irreversible(bundle) or not all(each.pure for each in tools.functions_of(bundle).values()):
        return True
    if bundle.name in tools.owned.functions:
        return False
    if needs.write or needs.commands or not tools.is_confined(bundle):
        return True
    return bool(needs.hosts) and (bool(needs.packages) or any(map(may_send, bundle.code.sources.values())))


@lru_cache(maxsize=1024)
def may_send(source: str) -> bool:
    """Whether the code may make a request that is no GET. This orders calls, and guards nothing."""
    harmless: set[ast.AST] = set()
    for node in ast.walk(ast.parse(source)):  # An expression comes before its parts.
        name = _name(node)
        if isinstance(node, ast.Call) and _name(node.func) in _SENDING_WITH_DATA and _has_no_data(node):
            harmless.add(node.func)
        if isinstance(node, ast.Attribute) and _name(node.value) == "request":  # The module of urllib.
            harmless.add(node.value)
        if name in _SENDING | _SENDING_WITH_DATA and node not in harmless:
            return True
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and name in _SENDING_ATTRIBUTES
        ):
            return True
    return False


def _name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name, asname=str()):
            return name
    return None


def _has_no_data(call: ast.Call) -> bool:
    only_the_url = len(call.args) == 1 and not isinstance(call.args[0], ast.Starred)
    return only_the_url and {keyword.arg for keyword in call.keywords} <= _HARMLESS_KEYWORDS
