"""The `selfmod` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import sys
from io import TextIOWrapper

import typer

from selfmod.cli import (
    approvals,
    chat,
    cluster,
    evaluation,
    evidence,
    export,
    history,
    inbox,
    mcp,
    memories,
    prompts,
    runs,
    serve,
    setup,
    tools,
)
from selfmod.cli.terminal import say, warn
from selfmod.core.errors import SelfmodError

app = typer.Typer(
    help="Run AI agents that change themselves, and review or undo each change.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    setup,
    runs,
    chat,
    history,
    tools,
    approvals,
    prompts,
    memories,
    inbox,
    mcp,
    serve,
    cluster,
    evaluation,
    export,
    evidence,
):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from selfmod import __version__

        say(f"selfmod {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def main() -> None:
    # Collecting during the imports and at the exit would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdin, TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    try:
        app(prog_name="selfmod")
    except Exception as error:
        if (text := _in_plain_words(error)) is None:
            raise
        warn(text)
        sys.exit(1)


def _in_plain_words(error: Exception) -> str | None:
    """None for a bug, whose traceback is wanted."""
    match error:
        case ExceptionGroup(exceptions=[only]):  # A task group wraps what is raised within it.
            return _in_plain_words(only)
        case SelfmodError():
            return str(error)
        case OSError(filename=path) if path is not None:
            return f"Cannot use {path}: {error.strerror}. Check the path, its permissions and the disk."
    return None
