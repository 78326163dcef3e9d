"""Splits text in any script into the words that searches compare."""

import re
import unicodedata

STOP_WORDS = frozenset(
    """a about am an and any are as at be but by can could did do does for from had has have he her him his how i
    if in is it its me my no not of on or our please s she should so t tell than that the their them then there
    these they this to us was we were what when where which who why will with would you your
    """.split()  # noqa: SIM905
)

# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul with its particles.
_UNSPACED = re.compile("([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "So":  # An emoji is a word.
            folded = f" {character} "
        elif category[0] in "LNM" and not 0xFE00 <= code <= 0xFE0F:
            parts = unicodedata.normalize("NFD", character)
            folded = unicodedata.normalize("NFC", "".join(c for c in parts if not "\u0300" <= c <= "\u036f"))
        else:
            folded = " "
        self[code] = folded
        return folded


_FOLDING = _Folding()


def words_of(text: str) -> list[str]:
    """In lower case and without accents. Unspaced scripts give each character, and each pair of them."""
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_FOLDING)
    if folded.isascii():
        return folded.split()
    words: list[str] = []
    for index, part in enumerate(_UNSPACED.split(folded)):
        words += [*map(str.__add__, part, part[1:]), *part] if index % 2 else part.split()
    return words


def key_words(text: str) -> list[str]:
    """Its distinct words, without those that say nothing, unless there are no others."""
    words = list(dict.fromkeys(words_of(text)))
    return [word for word in words if word not in STOP_WORDS] or words
