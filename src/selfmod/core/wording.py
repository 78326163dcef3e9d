"""Fixed phrases of tool results. The embedded model is steered by them, so each is written once."""

REFUSED = "Refused: "
RETURNED = ". It returned:\n"
CALL_FAILED = ", but the call failed:\n"
