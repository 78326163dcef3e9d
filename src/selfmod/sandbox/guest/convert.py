"""Convert JSON arguments to what a function's annotations ask for, and its result to JSON."""

import base64
import dataclasses
import datetime
import enum
import functools
import inspect
import json
import math
import sys
import types
import typing
import uuid
from collections import abc, deque
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

MAX_DEPTH = 100
_LONG_INTEGER = 10**4300  # Python's JSON reader rejects a number with more digits


class BadArguments(ValueError):
    """The arguments do not fit the function."""


class TooLarge(ValueError):
    """The result does not fit the limit."""


def bind(
    function: abc.Callable[..., Any], arguments: abc.Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and keyword arguments to call `function` with, or raise `BadArguments`."""
    try:
        parameters = _parameters(function)
    except (TypeError, ValueError):  # some built-in functions have no signature
        return [], dict(arguments)
    rest = dict(arguments)
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    spread = any(p.kind is p.VAR_POSITIONAL and p.name in rest for p, _ in parameters)
    for p, hint in parameters:
        positional = p.kind is p.POSITIONAL_ONLY or (spread and p.kind is p.POSITIONAL_OR_KEYWORD)
        if p.kind is p.VAR_KEYWORD:
            kwargs |= {name: _argument(name, rest.pop(name), hint) for name in list(rest)}
        elif p.kind is p.VAR_POSITIONAL:
            args += _argument(p.name, rest.pop(p.name, []), types.GenericAlias(tuple, (hint, ...)))
        elif p.name in rest and positional:
            args.append(_argument(p.name, rest.pop(p.name), hint))
        elif p.name in rest:
            kwargs[p.name] = _argument(p.name, rest.pop(p.name), hint)
        elif p.default is p.empty:
            raise BadArguments(f"The argument `{p.name}` is missing. {_usage(parameters)}")
        elif positional:
            args.append(p.default)
    if rest:
        raise BadArguments(f"There is no parameter `{next(iter(rest))[:100]}`. {_usage(parameters)}")
    return args, kwargs


def _usage(parameters: list[tuple[inspect.Parameter, Any]]) -> str:
    return f"The parameters are: {', '.join(p.name for p, _ in parameters) or 'none'}."


@functools.lru_cache(maxsize=256)
def _parameters(function: abc.Callable[..., Any]) -> list[tuple[inspect.Parameter, Any]]:
    return [(p, _resolve(p.annotation, function)) for p in inspect.signature(function).parameters.values()]


def _resolve(annotation: Any, owner: Any) -> Any:
    """One annotation at a time, so that a name that cannot be resolved does not spoil the others."""
    try:
        names = getattr(inspect.unwrap(owner), "__globals__", None) or vars(sys.modules[owner.__module__])
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        return typing.get_type_hints(holder, names, {})["hint"]
    except Exception:
        return Any


def _argument(name: str, value: Any, hint: Any) -> Any:
    try:
        return _convert(value, hint)
    except Exception as error:
        wanted = hint.__name__ if isinstance(hint, type) else hint
        reason = "not a valid number" if isinstance(error, ArithmeticError) else str(error)[:300]
        raise BadArguments(f"The argument `{name}` cannot be read as {wanted}: {reason}.") from None


def _convert(value: Any, hint: Any) -> Any:
    kind, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return _convert_union(value, members)
    if isinstance(hint, typing.NewType):
        return _convert(value, hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return _convert(value, hint.__value__)
    # `when: date = None` is a common way to write an optional parameter.
    if value is None or not isinstance(kind, type):
        return value
    if issubclass(kind, enum.Enum):
        return _member(kind, value)
    if kind is int and isinstance(value, float):
        if not value.is_integer():
            raise ValueError(f"{value} is not a whole number")
        return int(value)
    if kind in (bytes, bytearray):
        return kind(_expect(value, str).encode())
    if issubclass(kind, datetime.date | datetime.time):
        return kind.fromisoformat(_expect(value, str))
    if issubclass(kind, Decimal | Fraction):
        return kind(str(value))
    if issubclass(kind, PurePath | uuid.UUID):
        return kind(_expect(value, str))
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        if isinstance(value, list):
            value = dict(zip(inspect.signature(kind).parameters, value, strict=True))
        args, kwargs = bind(kind, _expect(value, dict))
        return kind(*args, **kwargs)
    if typing.is_typeddict(kind) and isinstance(value, dict):
        hints = kind.__annotations__
        return {key: _convert(item, _resolve(hints.get(key, Any), kind)) for key, item in value.items()}
    return _convert_container(value, kind, members)


def _convert_container(value: Any, kind: type, members: tuple[Any, ...]) -> Any:
    if kind is tuple and members and members[-1] is not ...:
        if len(_expect(value, list)) != len(members):
            raise ValueError(f"expected {len(members)} items, got {len(value)}")
        return tuple(map(_convert, value, members))
    first, second = (*members, Any, Any)[:2]
    if kind in (tuple, set, frozenset, deque):
        return kind(_convert(item, first) for item in _expect(value, list))
    if kind in (abc.Set, abc.MutableSet):
        return {_convert(item, first) for item in _expect(value, list)}
    if members and isinstance(value, dict) and issubclass(kind, abc.Mapping):
        return {_convert_key(key, first): _convert(item, second) for key, item in value.items()}
    if members and isinstance(value, list) and issubclass(list, kind):
        return [_convert(item, first) for item in value]
    return value


def _convert_union(value: Any, members: tuple[Any, ...]) -> Any:
    if value is None or type(value) in members or Any in members:
        return value
    failure = None
    for member in members:
        kind = typing.get_origin(member) or member
        if kind is typing.Literal and value in typing.get_args(member):
            return value
        if kind is typing.Literal or not _could_hold(kind, value):
            continue
        try:
            return _convert(value, member)
        except (ValueError, TypeError, ArithmeticError) as error:
            failure = failure or error
    if failure:
        raise failure
    return value


def _could_hold(kind: Any, value: Any) -> bool:
    """JSON's own types pass through `_convert` unchecked, so a union must not pick the wrong one."""
    if kind in (int, float):
        return isinstance(value, int | float)
    if kind in (str, bool, list, dict, types.NoneType, abc.Mapping):
        return isinstance(value, kind)
    if kind in (abc.Sequence, abc.Iterable, abc.Collection):
        return isinstance(value, list)
    return isinstance(value, dict) or not typing.is_typeddict(kind)


def _convert_key(key: str, hint: Any) -> Any:
    options = typing.get_args(hint) or (hint,)
    if str not in options:
        if bool in options and key in ("true", "false"):
            return key == "true"
        if float in options:
            return float(key)
        if int in options:
            return int(key)
    return _convert(key, hint)


def _member(kind: type[enum.Enum], value: Any) -> enum.Enum:
    try:
        return kind(value)
    except ValueError:
        for member in kind:
            if value in (member.name, str(member.value)):
                return member
        raise ValueError(f"{value!r} is not one of {[member.value for member in kind]}") from None


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


async def settle(result: Any, limit: int = sys.maxsize) -> Any:
    """Await a result that needs it, and collect an asynchronous generator into a list."""
    if inspect.isawaitable(result):
        result = await result
    if not inspect.isasyncgen(result):
        return result
    items = []
    async for item in result:
        items.append(item)
        if len(items) > limit:
            raise _too_large(limit)
    return items


def to_json(result: Any, limit: int = sys.maxsize) -> str:
    """Return `result` as JSON text that is valid UTF-8, or raise `TooLarge` beyond `limit` bytes."""
    data = json.dumps(_Flattener(limit).plain(result, 0), ensure_ascii=False).encode(errors="replace")
    if len(data) > limit:
        raise _too_large(limit)
    return data.decode()


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The result is larger than {limit:,} bytes. Return a summary or a part of it.")


class _Flattener:
    """Counts as it goes, so that an endless generator ends at the limit."""

    def __init__(self, limit: int) -> None:
        self._limit = self._room = limit

    def plain(self, value: Any, depth: int) -> Any:
        self._room -= 1 + len(value) if isinstance(value, str) else 1
        if self._room < 0:
            raise _too_large(self._limit)
        if isinstance(value, enum.Enum):
            return self.plain(value.value, depth)
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int):
            return value if abs(value) < _LONG_INTEGER else str(Decimal(value))
        if isinstance(value, float):
            return value if math.isfinite(value) else json.dumps(value)
        if depth >= MAX_DEPTH:
            raise ValueError(f"The result contains itself or is nested more than {MAX_DEPTH} levels deep.")
        depth += 1
        if isinstance(value, abc.Mapping):
            return {self._key(key, depth): self.plain(item, depth) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return _sorted([self.plain(item, depth) for item in value])
        if isinstance(value, list | tuple | range | deque | abc.Iterator | abc.MappingView):
            return [self.plain(item, depth) for item in value]  # type: ignore[union-attr]
        return self.plain(_simpler(value), depth)

    def _key(self, key: Any, depth: int) -> str:
        plain = self.plain(key, depth)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _sorted(items: list[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=json.dumps)


def _simpler(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return "base64:" + base64.b64encode(value).decode()
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        # Asked of the class, as some objects answer to any attribute.
        for method in ("tolist", "to_dict", "model_dump"):
            if callable(getattr(type(value), method, None)):
                return getattr(value, method)()
    return str(value)
