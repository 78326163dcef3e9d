"""Shows the owner what they are asked to decide."""

import json

from selfmod.cli.terminal import local_time, passed, say, say_code, say_facts
from selfmod.core.approvals import Approval


def show_approval(approval: Approval) -> None:
    say(f"{approval.id}: a {approval.kind} waits for you", "bold")
    is_call = approval.kind == "call"
    say_facts(
        {
            "Reason": approval.reason,
            "Arguments": is_call and json.dumps(approval.arguments, ensure_ascii=False),
            "May use" if is_call else "Asks for": str(approval.authority),
            "Had read": approval.sources and f"untrusted text from {', '.join(approval.sources)}",
            "Passed": passed(approval.checks),
            "Supersedes": approval.patch and ", ".join(approval.patch.supersedes),
            "User": approval.user,
            "Time": local_time(approval.time),
        }
    )
    say()
    if approval.diff:
        say_code(approval.diff, "diff")
        say()
