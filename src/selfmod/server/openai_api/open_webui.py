"""Detection of the requests that Open WebUI makes for itself: a chat's title, tags, follow-ups and the like.

They quote the chat, so an agent would otherwise do again what the user asked for there. Open WebUI sends them
like any other request, and only their wording tells them apart.
"""

_OPENINGS = (
    "Create a concise, 3-5 word title",
    "Your task is to reflect the speaker's likely facial expression",
    "You have been provided with a set of responses from various models",
)
# A user's own question gets the same heading when Open WebUI adds documents to it, so that alone is no sign.
_HEADING = "### Task:"
_SIGNS = ("\n</chat_history>\n", "compacted out of the active chat context")


def is_background_request(messages: list[tuple[str, str]]) -> bool:
    """`messages` are pairs of role and text. The last is the user's."""
    *earlier, (_, text) = messages
    if any(role != "system" for role, _ in earlier):
        return False
    chooses_tools = any("Available Tools:" in system for _, system in earlier)
    return (
        text.startswith(_OPENINGS)
        or (text.startswith(_HEADING) and any(sign in f"{text}\n" for sign in _SIGNS))
        or (chooses_tools and text.startswith(("Query:", "History:")))
    )
