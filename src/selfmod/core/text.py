"""Small helpers for text that came from outside."""

from collections.abc import Iterable
from difflib import get_close_matches


def clip(text: str, limit: int) -> str:
    """`text`, with its middle cut out if it is longer than `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[len(text) - half :]}"


def well_formed(text: str) -> str:
    """`text` without lone surrogates, which no database or provider accepts."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a space before it, or nothing."""
    by_spelling = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:200].lower(), by_spelling, n=1)
    return f" Did you mean {by_spelling[nearest[0]]}?" if nearest else ""


def one_line(text: str, limit: int = 200) -> str:
    return " ".join(clip(text, limit).split())


def money(dollars: float, unpriced: bool) -> str:
    """`unpriced` means that the sum leaves out a model whose price is not known."""
    if unpriced and not dollars:
        return "an unknown cost"
    return f"${dollars:.{4 if 0 < dollars < 0.1 else 2}f}{' or more' if unpriced else ''}"
