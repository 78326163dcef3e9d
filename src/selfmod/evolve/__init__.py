"""Measures an agent, improves it, and carries what it has learned elsewhere."""

from selfmod.evolve.evaluation import Evaluation, evaluate
from selfmod.evolve.export import Export, export_tree
from selfmod.evolve.importer import import_tree
from selfmod.evolve.improvement import improve
from selfmod.evolve.report import Improvement, write_report
from selfmod.evolve.taskfile import read_tasks
from selfmod.evolve.tasks import Task

__all__ = [
    "Evaluation",
    "Export",
    "Improvement",
    "Task",
    "evaluate",
    "export_tree",
    "import_tree",
    "improve",
    "read_tasks",
    "write_report",
]
