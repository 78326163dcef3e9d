"""Works on one run until it ends or has to wait."""

import asyncio
import logging
from functools import lru_cache
from traceback import format_exc

from selfmod.core.errors import SelfmodError, Stop, StoreError, Waiting
from selfmod.core.events import Emit
from selfmod.core.runs import CANCELLED, Run
from selfmod.runtime.conversation import Conversation
from selfmod.runtime.recap import answers_recalled
from selfmod.runtime.steps import Driver
from selfmod.runtime.work import Services, Work
from selfmod.toolbox import Toolbox

log = logging.getLogger("selfmod")


class Runner:
    def __init__(self, toolbox: Toolbox, services: Services) -> None:
        self.active: dict[str, asyncio.Task[None]] = {}
        self._toolbox, self._services, self._kit = toolbox, services, toolbox.kit
        self._interrupted: set[str] = set()
        journal = toolbox.kit.records.journal
        # Keyed by the last erasure as well, so that nothing which was erased comes back from here.
        self._cached = lru_cache(maxsize=64)(lambda user, name, erased: Conversation(journal, user, name))

    def interrupt(self, run_id: str) -> None:
        """Stop a run in the middle of its step, if it is at work here."""
        if task := self.active.get(run_id):
            self._interrupted.add(run_id)
            task.cancel()

    async def work_on(self, run: Run, emit: Emit) -> Run:
        """The run as it is stored afterwards. Raises `StoreError`."""
        work = Work(run, self._conversation(run), self._toolbox, emit, self._services)
        task = self.active[run.id] = asyncio.create_task(Driver(work).drive())
        try:
            await task
        except asyncio.CancelledError:
            if run.id in self._interrupted:
                work.finish("stopped", CANCELLED)
            if run.id not in self._interrupted or (
                (caller := asyncio.current_task()) and caller.cancelling()
            ):
                raise
            return work.run
        except Waiting as waiting:
            return work.wait(waiting)
        except StoreError:
            raise
        except Stop as stop:
            return work.finish("stopped", str(stop))
        except Exception as error:
            if not isinstance(error, SelfmodError):
                log.error(
                    "Run %s hit an unexpected error:\n%s", run.id, self._kit.secrets.redact(format_exc())
                )
            return work.fail(error)
        finally:
            del self.active[run.id]
            self._interrupted.discard(run.id)
        return work.finish("done")

    def _conversation(self, run: Run) -> Conversation:
        records = self._kit.records
        if answers_recalled(self._kit.config, run) is not None:
            # A spark's report, or a further message of one exchange, goes on from the run that led to it.
            family = records.runs.family(run.root) if run.root else [run]
            only = [
                each.id for each in family if (each.user, each.conversation) == (run.user, run.conversation)
            ]
            return Conversation(records.journal, run.user, run.conversation, only)
        records.history.head()
        conversation = self._cached(run.user, run.conversation, records.history.erased)
        first = next(filter(None, conversation.runs), None)
        if first and not records.runs.get(first):  # It has been pruned, perhaps by another process.
            self._cached.cache_clear()
            conversation = self._cached(run.user, run.conversation, records.history.erased)
        return conversation
