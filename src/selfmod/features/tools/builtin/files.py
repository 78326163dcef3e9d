"""The built-in tools for granted folders. This text runs in the sandbox, so the kernel holds it to the grant."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A file's new contents, until they are whole. Writers in one folder take turns, so one name will do.
DRAFT = ".selfmod-draft"


def list_files(path: str = ".") -> str:
    """List a folder, with each file's size in bytes. Relative paths start in the first granted folder."""
    with os.scandir(path) as found:
        entries = sorted((entry for entry in found if entry.name != DRAFT), key=lambda entry: entry.name)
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
    data, file = content.encode(), Path(os.path.realpath(path))
    file.parent.mkdir(parents=True, exist_ok=True)
    with _turn_in(file.parent):
        _replace(file, data)
    return f"Wrote {len(data)} bytes to {path}."


def edit_file(path: str, old_text: str, new_text: str) -> str:
    """Replace `old_text`, which must occur exactly once in the file, with `new_text`."""
    file, old, new = Path(os.path.realpath(path)), old_text.encode(), new_text.encode()
    with _turn_in(file.parent):
        data = file.read_bytes()
        if b"\r\n" in data and b"\r" not in old + new:  # Keep the line endings that the file has.
            old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        if not old or data.count(old) != 1:
            raise ValueError(
                f"old_text occurs {data.count(old)} times in {path}. Give text that occurs once."
            )
        _replace(file, data.replace(old, new))
    return f"Edited {path}."


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Keep out the writers of every process. The lock is the folder's, since a file's would go with the old file."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
        with suppress(OSError):  # Some file systems cannot flush a folder, and the file is in place by now.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(file: Path, data: bytes) -> None:
    """Whatever goes wrong, `file` has its old contents or `data`, whole."""
    draft = file.with_name(DRAFT)
    draft.unlink(missing_ok=True)  # A writer was killed.
    try:
        with open(_create(draft, like=file), "wb") as output:
            output.write(data)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, f"{error.strerror}, so {file} is unchanged") from None


def _create(draft: Path, like: Path) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    if not like.exists():
        return os.open(draft, flags, 0o666)
    mode = like.stat().st_mode
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "It is not a regular file")
    if not (mode & 0o222 and os.access(like, os.W_OK, effective_ids=True)):
        raise OSError(errno.EROFS, "The file is read-only")
    mask = os.umask(0)  # The sandbox allows no chmod, so the file gets its mode as it is made.
    try:
        return os.open(draft, flags, mode & 0o777)
    finally:
        os.umask(mask)
