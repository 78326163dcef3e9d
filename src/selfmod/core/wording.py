"""Fixed phrases of tool results. The embedded model is steered by them, so each is written once."""

REFUSED = "Refused: "
RETURNED = ". It returned:\n"
CALL_FAILED = ", but the call failed:\n"
GRANTS = (
    "The owner grants your tools what follows. Start a tool with the part of this header that it needs:\n"
)
