"""Works on one run until it ends or has to wait."""

import asyncio
import logging
from functools import lru_cache
from traceback import format_exc

from selfmod.core.errors import SelfmodError, Stop, StoreError, Waiting
from selfmod.core.events import Emit
from selfmod.core.runs import CANCELLED, RunRecord
from selfmod.features.base import Toolbox
from selfmod.runtime.run.context import RunContext, RunHooks
from selfmod.runtime.run.conversation import Conversation
from selfmod.runtime.run.loop import RunLoop
from selfmod.runtime.run.recap import answers_recalled

log = logging.getLogger("selfmod")


class Runner:
    def __init__(self, toolbox: Toolbox, hooks: RunHooks) -> None:
        self.active: dict[str, asyncio.Task[None]] = {}
        self._toolbox, self._hooks, self._services = toolbox, hooks, toolbox.services
        self._interrupted: set[str] = set()
        journal = toolbox.services.records.journal
        # Keyed by the last erasure as well, so that nothing which was erased comes back from here.
        self._cached = lru_cache(maxsize=64)(lambda user, name, erased: Conversation(journal, user, name))

    def interrupt(self, run_id: str) -> None:
        """Stop a run in the middle of its step, if it is at work here."""
        if task := self.active.get(run_id):
            self._interrupted.add(run_id)
            task.cancel()

    async def work_on(self, run: RunRecord, emit: Emit) -> RunRecord:
        """The run as it is stored afterwards. Raises `StoreError`."""
        context = RunContext(run, self._conversation(run), self._toolbox, emit, self._hooks)
        task = self.active[run.id] = asyncio.create_task(RunLoop(context).drive())
        try:
            await task
        except asyncio.CancelledError:
            if run.id in self._interrupted:
                context.finish("stopped", CANCELLED)
            if run.id not in self._interrupted or (
                (caller := asyncio.current_task()) and caller.cancelling()
            ):
                raise
            return context.run
        except Waiting as waiting:
            return context.wait(waiting)
        except StoreError:
            raise
        except Stop as stop:
            return context.finish("stopped", str(stop))
        except Exception as error:
            if not isinstance(error, SelfmodError):
                log.error(
                    "RunRecord %s hit an unexpected error:\n%s",
                    run.id,
                    self._services.secrets.redact(format_exc()),
                )
            return context.fail(error)
        finally:
            del self.active[run.id]
            self._interrupted.discard(run.id)
        return context.finish("done")

    def _conversation(self, run: RunRecord) -> Conversation:
        records = self._services.records
        if answers_recalled(self._services.config, run) is not None:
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
