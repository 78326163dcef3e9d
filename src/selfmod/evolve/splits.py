"""Deals tasks into those that the maker studies, those that choose among candidates, and those that choose nothing."""

from collections import Counter
from collections.abc import Sequence

from selfmod.core.errors import ConfigError
from selfmod.core.messages import Json
from selfmod.evolve.tasks import SPLITS, TRAIN, Task
from selfmod.store.stored_values import StoredValues

MIN_IN_EACH = 4


def split(tasks: Sequence[Task], stored_values: StoredValues) -> dict[str, list[Task]]:
    """The agent remembers each task's split, so that none which it has studied is held out when the file grows."""
    if any(task.split for task in tasks) and (bare := next((t for t in tasks if not t.split), None)):
        raise ConfigError(f"{bare.name} has no split. Give every task one, or none.")
    splits: dict[str, list[Task]] = {}

    def deal(known: Json) -> Json:
        known, ordered = dict(known or {}), sorted(tasks, key=lambda task: task.key)
        for task in (each for each in ordered if each.split):
            # To study a task that was held out is the owner's choice. The other way round would flatter the agent.
            if task.split != TRAIN and known.get(task.key, task.split) != task.split:
                raise ConfigError(
                    f"{task.name} has been a {known[task.key]} task, so it cannot be a {task.split} task."
                )
            known[task.key] = task.split
        sizes = Counter(known[task.key] for task in tasks if task.key in known)
        for task in ordered:
            if task.key not in known:
                known[task.key] = min(SPLITS, key=sizes.__getitem__)
                sizes[known[task.key]] += 1
        if clash := next((task for task in tasks if task.split not in ("", known[task.key])), None):
            raise ConfigError(
                f"{clash.name} is in two splits, in spellings that differ only in case or spacing."
            )
        splits.update({name: [task for task in ordered if known[task.key] == name] for name in SPLITS})
        if min(map(len, splits.values())) < MIN_IN_EACH:
            counts = ", ".join(f"{len(each)} {name}" for name, each in splits.items())
            raise ConfigError(
                f"Too few tasks to tell whether a change helps: {counts}. "
                f"Each split needs {MIN_IN_EACH}, and 20 or more in each give a firm result."
            )
        return known

    stored_values.change("splits", deal)
    return splits
