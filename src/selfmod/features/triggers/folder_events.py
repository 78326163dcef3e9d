"""Reports the changes in a folder."""

import asyncio
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

Changes = dict[str, bool]
"""For each path that was touched, whether a file was put there."""


async def changes_in(folder: Path, quiet: float) -> AsyncGenerator[Changes, None]:
    """The paths that were touched, whenever the folder has been still for `quiet` seconds.

    While nothing happens, an empty batch comes now and then. Raises `OSError` if the folder goes away.
    """
    from watchfiles import Change, watch

    loop, stop = asyncio.get_running_loop(), threading.Event()
    batches: asyncio.Queue[Changes | Exception] = asyncio.Queue()
    identity, step = folder.stat().st_ino, max(50, int(quiet * 1000))

    def send(item: Changes | Exception) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(batches.put_nowait, item)

    def keep_watch() -> None:
        changed = watch(
            folder,
            watch_filter=None,
            step=step,
            debounce=10 * step,
            stop_event=stop,
            rust_timeout=2000,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for changes in changed:
                if (Change.deleted, str(folder)) in changes or folder.stat().st_ino != identity:
                    raise FileNotFoundError(f"{folder} was removed or replaced.")
                send({path: (Change.added, path) in changes for _, path in changes})
        except Exception as error:
            send(error)

    # A thread of its own: in a shared pool, many watches would keep everything else waiting.
    threading.Thread(target=keep_watch, daemon=True).start()
    try:
        while not isinstance(batch := await batches.get(), Exception):
            yield batch
        raise batch
    finally:
        stop.set()
