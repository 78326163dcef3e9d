"""The chat, driven through a pseudo-terminal and through a pipe."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

import pytest

from selfmod.core.paths import history_path
from tests.support.agents import ADD, COMMAND, NAP, constant, selfmod
from tests.support.provider import KEY, SPECS, Provider, Turn

# A terminal sends Ctrl-C only to the processes that it controls.
ATTACH = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, fd):
        self.fd, self.raw, self.seen = fd, b"", 0

    def expect(self, text):
        deadline = time.monotonic() + 60
        while True:
            plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="ignore"))
            if (found := plain.find(text, self.seen)) >= 0:
                self.seen = found + len(text)
                return
            assert select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0], plain[-2000:]
            self.raw += os.read(self.fd, 65536)

    def type(self, keys, *expected):
        os.write(self.fd, keys.encode())
        for text in expected:
            self.expect(text)


@contextmanager
def chat(provider, *arguments):
    ours, theirs = pty.openpty()
    env = os.environ | provider.env | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [sys.executable, "-c", ATTACH, *COMMAND, "chat", "--model", SPECS["chat"], *arguments]
    child = subprocess.Popen(command, stdin=theirs, env=env)
    os.close(theirs)
    try:
        terminal = Terminal(ours)
        terminal.expect("Ctrl-D leaves")
        yield terminal
        terminal.type("\x04")
        assert child.wait(30) == 0
    finally:
        child.send_signal(signal.SIGKILL)
        child.wait()
        os.close(ours)


def creating(code):
    return Turn(calls=[("create_tool", {"python_code": code})])


def test_markdown_editing_and_interrupting(home):
    reply = "**Bold** [a link](https://example.com/x) &#x202e; \x1b]0;title\x07 <b>[red]\n\nThe end"
    turns = [reply, Turn("Thinking it over", cut="stall"), "Still here"]
    with Provider(turns) as provider, chat(provider) as terminal:
        terminal.expect(">")
        terminal.type("one\\\rtwo\x1b\rthree\r", "Bold a link (https://example.com/x)", "<b>[red]", ">")
        terminal.type("/etc/hosts is what?\r", "Thinking")
        terminal.type("\x03", "Stopped", ">")
        terminal.type(f"my key is {KEY}\r", "Still here", ">")
        terminal.type("/hlep\r", "Did you mean /help?", ">")
    assert b"\x1b]" not in terminal.raw and "\u202e".encode() not in terminal.raw
    history = history_path(home, "default", "default")
    assert history.stat().st_mode & 0o777 == 0o600
    assert history.read_text().startswith('"one\\ntwo\\nthree"\n') and KEY not in history.read_text()


@pytest.mark.slow
def test_an_objective_waits_in_the_background_and_outlives_the_chat(tmp_path):
    manifest = tmp_path / "a.agent"
    manifest.write_text('version: "1.0"\nname: a\nexecution_mode: open\napproval: always\n')
    with Provider(
        [creating(ADD), "Hello there", "Built it", creating(constant("one", 1)), "Made one"]
    ) as provider:
        with chat(provider, "-a", str(manifest)) as terminal:
            terminal.expect(">")
            terminal.type("/self learn to add\r", "/pending shows it")
            terminal.type("hi\r", "Hello there", ">")
        with chat(provider, "-a", str(manifest)) as terminal:
            terminal.expect("Carrying on the objective")
            terminal.expect(">")
            terminal.type("/approve\r", "Built it", "The objective is done")
            terminal.type("make one\r", "Approve?")
            terminal.type("y\r", "Made one", ">")
            terminal.type("/rollback\r", "[y/N]")
            terminal.type("y\r", "Generation 3", ">")


def test_piped_commands_and_repeated_undo():
    edit = {"path": "tools/one.py", "old_text": "return 1", "new_text": "return 2", "reason": "Two"}
    turns = [creating(constant("one", 1)), Turn(calls=[("edit_source", edit)]), "Done"]
    lines = "/self build\n/undo x\n/undo\n/undo\n/undo\n/budget\n/prompts\n/model ollama:Q\n/models\n"
    with Provider(turns) as provider:
        done = selfmod("chat", "--model", SPECS["chat"], env=provider.env, input=lines)
    assert re.match(r"Done\n.*Revert generation 2.*\n.*Revert generation 1.*\nTODAY", done.stdout)
    assert done.stdout.endswith("* ollama:Q\n")
    assert "-return 1\n+return 2" in done.stderr and "No change is left" in done.stderr


@pytest.mark.slow
def test_a_pause_holds_across_a_restart():
    naps = [Turn(calls=[("nap", {"seconds": 0.3 + n / 1000})]) for n in range(40)]
    with Provider([creating(NAP), *naps]) as provider:
        with chat(provider) as terminal:
            terminal.expect(">")
            terminal.type("/self rest\r", "→ nap")
            terminal.type("/pause\r", "Paused.")
        with chat(provider) as terminal:
            terminal.expect("An objective is paused")
            terminal.expect(">")
            terminal.type("/resume\r", "→ nap")
            terminal.type("/stop\r", "Stopped")


def test_the_answer_to_a_sparks_report_is_printed():
    def turn(seen):
        said = str(seen.messages)
        if "Delegate" not in said:
            return "Seven geese"
        if "Seven geese" in said:
            return "It found seven"
        return "Started" if len(seen.messages) > 1 else Turn(calls=[("spark", {"task": "Count"})])

    with Provider(turn) as provider:
        done = selfmod("chat", "--model", SPECS["chat"], env=provider.env, input="Delegate\n")
    assert done.stdout == "Started\nIt found seven\n"


def test_ctrl_d_is_not_lost_while_the_prompt_is_away():
    with Provider([]) as provider, chat(provider) as terminal:
        terminal.expect(">")
        printing = termios.tcgetattr(terminal.fd)
        printing[3] |= termios.ICANON  # As while a line is printed above the prompt.
        raw = termios.tcgetattr(terminal.fd)
        termios.tcsetattr(terminal.fd, termios.TCSANOW, printing)
        terminal.type("\x04")
        time.sleep(0.2)
        termios.tcsetattr(terminal.fd, termios.TCSANOW, raw)
        deadline = time.monotonic() + 30
        while termios.tcgetattr(terminal.fd)[6][termios.VEOF] != b"\x04":  # It is put back on leaving.
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert raw[6][termios.VEOF] != b"\x04"
