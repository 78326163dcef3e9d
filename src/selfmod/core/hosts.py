"""Host names as grants spell them, and which addresses a grant lets a tool reach."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_PARTS = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([0-9]{1,5}))?")
_LABEL = re.compile(r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_V6 = ip_network("2000::/3")
# Some Python versions call these global. The last is Azure's platform address, which is private to a machine.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")))


def normalize_host(text: str) -> str:
    """`name` or `name:port`, in lower-case ASCII, with an IPv6 address in brackets. Raises `ValueError`."""
    try:
        name, port = _parse(text.strip())
    except ValueError as error:
        # What stands before an @ may be a password.
        raise ValueError(
            f"{text.rpartition('@')[2][:100]!r} is not a host: {error}. "
            "Write one like example.com, example.com:8080, *.example.com or 192.0.2.1."
        ) from None
    return name if port is None else f"{name}:{port}"


def covers(grant: str, wanted: str) -> bool:
    """Whether `grant` allows all that `wanted` stands for. `*.example.com` leaves out `example.com` itself."""
    (granted, granted_port), (name, port) = _split(grant), _split(wanted)
    if granted_port not in (None, port):
        return False
    if not granted.startswith("*"):
        return granted == name
    if (address := _address(name)) is not None:
        return granted == "*" and is_public(str(address))
    return name != "localhost" and name.endswith(granted[1:])


def may_connect(address: str, port: int, grants: Iterable[str]) -> bool:
    """Whether a name that resolved to `address` may be reached there."""
    if (parsed := _address(address)) is None:
        return False
    if is_public(address):
        return True
    names = {_literal(parsed)}
    if parsed.is_loopback and not getattr(parsed, "ipv4_mapped", None):
        names.add("localhost")
    return any(name in names and granted in (None, port) for name, granted in map(_split, grants))


def is_public(address: str) -> bool:
    """Whether `address` is one machine on the internet, judging a wrapped IPv4 address as itself."""
    parsed = _address(address)
    if isinstance(parsed, IPv6Address):
        inner = (
            IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else parsed.ipv4_mapped or parsed.sixtofour
        )
        if inner is None and parsed not in _GLOBAL_V6:
            return False
        parsed = inner or parsed
    if parsed is None:
        return False
    return parsed.is_global and not parsed.is_multicast and not any(parsed in block for block in _SPECIAL)


def _parse(text: str) -> tuple[str, int | None]:
    if url := re.fullmatch(r"https?://(.*?)/?", text, re.IGNORECASE):
        text = url[1]
    if re.search(r"[/?#@\\]", text):
        raise ValueError("it has a path, a user name or a scheme other than http and https")
    if text.count(":") > 1 and not text.startswith("["):
        text = f"[{text}]"
    if not (parts := _PARTS.fullmatch(text)) or not 0 < int(parts[2] or 1) < 65536:
        raise ValueError("its port must be a number from 1 to 65535")
    return _name(parts[1]), int(parts[2]) if parts[2] else None


def _name(text: str) -> str:
    if text.startswith("["):
        if not isinstance(address := _address(text), IPv6Address) or address.scope_id:
            raise ValueError("it is not a plain IPv6 address")
        return _literal(address)
    if text == "*":
        return text
    wildcard = "*." if text.startswith("*.") else ""
    name = text.removeprefix(wildcard)
    if not name.isascii():
        import idna  # the standard library's codec follows an older standard, which maps some names to others

        name = idna.encode(name, uts46=True).decode()
    name = name.lower().removesuffix(".")
    labels = name.split(".")
    if "*" in name:
        raise ValueError("a * can only stand alone or for the first part of a name")
    if len(name) > 253 or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError("a name is made of letters, digits and hyphens, with single dots between its parts")
    # A resolver would read 127.1 or 0x7f000001 as an address.
    if _NUMBER.fullmatch(labels[-1]) and (wildcard or _address(name) is None):
        raise ValueError("an IPv4 address is four decimal numbers up to 255")
    return wildcard + name


def _split(host: str) -> tuple[str, int | None]:
    name, colon, port = host.rpartition(":")
    return (name, int(port)) if colon and port.isdecimal() else (host, None)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text.removeprefix("[").removesuffix("]"))
    except ValueError:
        return None


def _literal(address: IPv4Address | IPv6Address) -> str:
    if isinstance(address, IPv4Address):
        return str(address)
    # Python versions differ in how they print a mapped address.
    return f"[::ffff:{address.ipv4_mapped}]" if address.ipv4_mapped else f"[{address}]"
