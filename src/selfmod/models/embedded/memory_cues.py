"""What the wording of a message shows about whether it is meant to last. No model is asked here."""

import re

from selfmod.models.embedded import values

_LONGEST = 500
_CLAUSE = r"(?:^|[.!?;:,]\s+)(?:(?:and|but|so|also|please|just)\s+)*"
_QUESTION = re.compile(
    _CLAUSE + r"(?:(?:what|which|who|whose|where|why|how)\b|(?:when|is|are|was|do|does|did|should)\b[^.!]*\?)"
)
_POLITE = re.compile(r"\b(?:can|could|would|will) you\b|\bplease\b")
_STANDING = re.compile(
    r"\b(?:from now on|from here on|going forward|in (?:the )?future,|henceforth|by default"
    r"|i(?:'d| would)? (?:\w+ly |much )?prefer|my preference|i go by|(?:address|refer to) me"
    r"|call(?:ing)? me (?!an? |at |back|later|when|if|tomorrow)|(?:when|whenever|every time|any time) you"
    r"|(?:you|you to|you should|you must) (?:always|never))\b"
    rf"|{_CLAUSE}(?:always|never(?! mind))\b"
    # A noun with no article is about every such thing: "Give weights in stone", "Use plain words".
    r"|^(?:please )?(?:show|give|write|display|express|format|quote|state) (?:me )?(?:all )?"
    r"(?!this)[a-z]{3,}s (?:in|as) (?!the )[^:]*$"
    r"|^(?:please )?use (?!the |this |that |it |.*\b(?:to|an?|tool)\b)[a-z ,-]+[.!]?$"
)
_PERSONAL = re.compile(
    r"\b(?:always|never|whenever|(?:your|all|every) (?:answer|repl|response|message)\w*|answers|replies|responses"
    r"|i(?:'d| would)? (?:\w+ly |don't |do not )?(?:like|love|hate|dislike|enjoy|rather)|can't stand)\b"
    rf"|{_CLAUSE}(?:don't|do not|stop|avoid|keep|stick|use)\b"
)
_REMEMBER = re.compile(
    rf"(?:{_CLAUSE}|\b(?:can|could|would|will) you (?:please )?|\byou to )"
    r"(?:remember|memori[sz]e|(?:don't|do not) forget|(?:keep|bear) in mind|make a note|note (?:that|down))\b"
    r"(?: (?:that|this)\b)?[:,]?\s*",
    re.IGNORECASE,
)


def _plain(message: str) -> str:
    return " ".join(values.unquoted(message.replace("\u2019", "'")).lower().split())


def has_values(message: str) -> bool:
    return bool(values.numbers(message) or values.quoted(message))


def is_standing(message: str) -> bool:
    """Whether it says outright that it holds from now on."""
    return _STANDING.search(_plain(message)) is not None


def is_personal(message: str) -> bool:
    """Whether it has the words of a taste, a rule or something to remember."""
    return is_standing(message) or asks_to_remember(message) or _PERSONAL.search(_plain(message)) is not None


def asks_to_remember(message: str) -> bool:
    return _REMEMBER.search(_plain(message)) is not None


def may_last(message: str) -> bool:
    """False for a long text, and for a question that is not a polite order."""
    plain = _plain(message)
    if len(message) > _LONGEST or _QUESTION.search(plain):
        return False
    return "?" not in plain or _POLITE.search(plain) is not None


def fact_in(message: str) -> str:
    """The message without an opening "Remember that"."""
    opening = _REMEMBER.match(message)
    return (message[opening.end() :] if opening else "") or message
