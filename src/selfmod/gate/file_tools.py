"""The built-in tools for granted folders. This text runs in the sandbox, so the kernel holds it to the grant."""

import os
from pathlib import Path


def list_files(path: str = ".") -> str:
    """List a folder, with each file's size in bytes. Relative paths start in the first granted folder."""
    with os.scandir(path) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    lines = [
        f"{entry.name}/" if entry.is_dir() else f"{entry.name}\t{entry.stat(follow_symlinks=False).st_size}"
        for entry in entries[:1000]
    ]
    more = [f"[{len(entries) - 1000} more]"] if len(entries) > 1000 else []
    return "\n".join(lines + more) or "[empty]"


def read_file(path: str, start: int = 0, length: int = 20_000) -> str:
    """Read a text file: `length` characters, from character `start`."""
    length = max(1, min(length, 200_000))
    with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for skipped in range(0, start, 1_000_000):
            if not file.read(min(1_000_000, start - skipped)):
                break
        text = file.read(length)
        return text + (f"\n[More follows, from start={max(start, 0) + length}]" if file.read(1) else "")


def write_file(path: str, content: str) -> str:
    """Write a text file, replacing it if it exists."""
    data = content.encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)
    return f"Wrote {len(data)} bytes to {path}."


def edit_file(path: str, old_text: str, new_text: str) -> str:
    """Replace `old_text`, which must occur exactly once in the file, with `new_text`."""
    data, old, new = Path(path).read_bytes(), old_text.encode(), new_text.encode()
    if b"\r\n" in data and b"\r" not in old + new:  # Keep the line endings that the file has.
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if not old or data.count(old) != 1:
        raise ValueError(f"old_text occurs {data.count(old)} times in {path}. Give text that occurs once.")
    Path(path).write_bytes(data.replace(old, new))
    return f"Edited {path}."
