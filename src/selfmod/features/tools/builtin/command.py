"""The built-in tool for granted commands, which gives a program the means to run them."""

import subprocess


def run_command(argv: list[str]) -> str:
    """Run a granted command, with no shell, and return what it prints."""
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RuntimeError(f"{argv[0]} exited with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
