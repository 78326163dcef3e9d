"""Background sub-agents. A spark is a run in a conversation of its own; its report is a run in its parent's."""

from dataclasses import replace

from selfmod.core.cases import digest
from selfmod.core.runs import CANCELLED, Run
from selfmod.core.text import clip
from selfmod.gate import Kit

MAX_REPORT_CHARS = 20_000


def spark_of(kit: Kit, parent: Run, task: str, call: str, sources: tuple[str, ...]) -> Run:
    """Its id follows from the call, so that a call which is made again after a crash starts no second one."""
    spark_id = digest(parent.id, call, task)[:16]
    return Run(
        *(spark_id, parent.user, f"spark:{spark_id}", task, kit.clock.now()),
        kind="spark",
        parent=parent.id,
        root=parent.root or parent.id,
        sources=sources,
        trigger=parent.trigger,
        options=parent.options,
    )


def report_of(kit: Kit, spark: Run) -> Run | None:
    parent = kit.records.runs.get(spark.parent or "")
    if parent is None or spark.error == CANCELLED:
        return None
    outcome = f"reports:\n{spark.answer}" if spark.status == "done" else f"{spark.status}: {spark.error}"
    task = (
        f'Your spark {spark.id}, given the task "{clip(spark.task, 300)}", {clip(outcome, MAX_REPORT_CHARS)}'
    )
    report = Run(
        digest(spark.id)[:16], parent.user, parent.conversation, task, kit.clock.now(), kind="report"
    )
    return replace(
        report,
        parent=spark.id,
        root=spark.root,
        sources=spark.sources,
        trigger=spark.trigger,
        options=spark.options,
    )
