"""Sparks: background sub-agents. Each is a run in a conversation of its own, and its report a run in its parent's."""

from dataclasses import replace
from typing import Annotated

from selfmod.core.digest import digest
from selfmod.core.errors import Refusal
from selfmod.core.runs import CANCELLED, RunRecord
from selfmod.core.text import clip
from selfmod.features.base import Caller, Feature
from selfmod.features.meta_tool import meta_tool, says
from selfmod.services import Services

MAX_REPORT_CHARS = 20_000


class SparksFeature(Feature):
    @meta_tool("acts", "max_sparks", needs_run=True)
    async def spark(
        self, caller: Caller, task: Annotated[str, says("All that it needs to know.", 100_000)]
    ) -> str:
        """Hand a task to a background helper that has your tools and spends your budget. It sees nothing of this
        conversation. Do not wait for it: its report arrives as a later message.
        """
        if not (caller.current and caller.call and task.strip()):
            raise Refusal("a spark needs a task.")
        return f"Spark {caller.current.spark(task, caller.call)} has started."


def spark_of(
    services: Services, parent: RunRecord, task: str, call: str, sources: tuple[str, ...]
) -> RunRecord:
    """Its id follows from the call, so that a call which is made again after a crash starts no second one."""
    spark_id = digest(parent.id, call, task)[:16]
    return RunRecord(
        spark_id,
        parent.user,
        f"spark:{spark_id}",
        task,
        services.clock.now(),
        kind="spark",
        parent=parent.id,
        root=parent.root or parent.id,
        sources=sources,
        trigger=parent.trigger,
        options=parent.options,
    )


def report_of(services: Services, spark: RunRecord) -> RunRecord | None:
    parent = services.records.runs.get(spark.parent or "")
    if parent is None or spark.error == CANCELLED:
        return None
    outcome = f"reports:\n{spark.answer}" if spark.status == "done" else f"{spark.status}: {spark.error}"
    task = (
        f'Your spark {spark.id}, given the task "{clip(spark.task, 300)}", {clip(outcome, MAX_REPORT_CHARS)}'
    )
    report = RunRecord(
        digest(spark.id)[:16], parent.user, parent.conversation, task, services.clock.now(), kind="report"
    )
    return replace(
        report,
        parent=spark.id,
        root=spark.root,
        sources=spark.sources,
        trigger=spark.trigger,
        options=spark.options,
    )
