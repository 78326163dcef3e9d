"""The options that several commands share."""

import sys
from typing import Annotated

from typer import Argument, Option

Agent = Annotated[
    str | None,
    Option(
        "--agent",
        "-a",
        envvar="SELFMOD_AGENT",
        metavar="AGENT",
        help="A manifest's path or a known agent's name. Default: a built-in agent in open mode.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
ModelSpec = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="Such as openai:gpt-6-luna or ollama:qwen3. Default: the agent's.",
    ),
]
User = Annotated[str, Option("--user", metavar="NAME", help="Who is asking.")]
OneUser = Annotated[str | None, Option("--user", metavar="NAME", help="Only what this user gets.")]
Conversation = Annotated[
    str | None,
    Option("--conversation", "-c", metavar="NAME", help="Go on with this one. Default: a new one."),
]
GrantFs = Annotated[
    list[str] | None,
    Option(
        "--grant-fs",
        metavar="FOLDER",
        help="Let tools read and write a folder, or only read it with FOLDER:ro.",
    ),
]
GrantHost = Annotated[
    list[str] | None, Option("--grant-host", metavar="HOST", help="Let tools reach a host.")
]
GenerationNumber = Annotated[
    int | None, Option("--generation", "-g", metavar="N", help="Default: the newest.")
]
Manifests = Annotated[
    list[str] | None, Argument(help="Manifests, or folders of them. Default: the built-in agent.")
]
Drain = Annotated[
    int, Option(min=0, max=86_400, help="The seconds that runs get to finish when it is stopped.")
]
Reason = Annotated[str, Option("--reason", metavar="TEXT", help="Why, for the history.")]


def text_or_stdin(argument: str, most: int) -> str:
    """`-` stands for standard input, of which no more than `most` characters are read."""
    return sys.stdin.read(most) if argument == "-" else argument
