"""The ceilings on a run and on a day. The counters are in the store, so nothing that the agent does resets them."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Literal, NoReturn, TypeAlias

from selfmod.core.clock import Clock
from selfmod.core.config import BudgetConfig
from selfmod.core.errors import Stop, Waiting
from selfmod.core.messages import Usage
from selfmod.core.runs import RunRecord
from selfmod.store import Records
from selfmod.store.runs import Runs

Counted: TypeAlias = Literal["runs", "model_calls", "tool_calls", "irreversible_calls"]

# Each counter's word in the settings, as in max_llm_turns_per_run.
_SETTINGS = {
    "runs": "runs",
    "model_calls": "llm_turns",
    "tool_calls": "tool_calls",
    "irreversible_calls": "irreversible",
    "tokens": "tokens",
    "dollars": "cost",
}


class Budget:
    def __init__(self, config: BudgetConfig, payer: Records, runs: Runs, clock: Clock) -> None:
        self._config = config if config.enabled else BudgetConfig()
        self._spending = payer.spending
        self._runs = runs
        self._clock = clock

    def charge(self, run: RunRecord, what: Counted) -> RunRecord:
        """Count one more of `what`, before it happens. Raises `Stop` or `Waiting` if there is no room."""
        counters: list[str] = [what, "tokens", "dollars"] if what == "model_calls" else [what]
        charged = run if what == "runs" else replace(run, **{what: getattr(run, what) + 1})
        # Those that share its budget may be in other processes, so each says what it takes, then looks.
        if run.root:
            self._runs.save(charged)
        self._require_room_in_run(run, counters)
        limits = {counter: self._limit(counter, "day") for counter in counters}
        if not self._spending.take(self._day(), what, limits):
            today = self._spending.on(self._day())
            self._exceeded(run, next((each for each in counters if today[each] >= limits[each]), what), "day")
        return charged

    def refund(self, run: RunRecord, what: Counted) -> RunRecord:
        self._spending.add(self._day(), {what: -1})
        return replace(run, **{what: getattr(run, what) - 1})

    def require_room(self, run: RunRecord, what: Counted) -> None:
        self._require_room_in_run(run, [what])
        if self._spending.on(self._day())[what] >= self._limit(what, "day"):
            self._exceeded(run, what, "day")

    def spent(self, run: RunRecord, usage: Usage) -> RunRecord:
        """Add what a reply cost. That is known only afterwards, so the last reply can pass a ceiling."""
        tokens = usage.input_tokens + usage.output_tokens
        if tokens or usage.dollars:
            unpriced = tokens if usage.unpriced else 0
            self._spending.add(
                self._day(), {"tokens": tokens, "dollars": usage.dollars, "unpriced_tokens": unpriced}
            )
        return replace(
            run,
            input_tokens=run.input_tokens + usage.input_tokens,
            output_tokens=run.output_tokens + usage.output_tokens,
            dollars=run.dollars + usage.dollars,
            tokens_estimated=run.tokens_estimated or usage.estimated,
            cost_unknown=run.cost_unknown or usage.unpriced,
        )

    def report(self, run: RunRecord | None = None) -> dict[str, dict[str, dict[str, float]]]:
        used = {"run": self._used_by(run)} if run else {}
        return {
            period: {
                c: {"used": round(value, 6), "limit": self._limit(c, period)}
                for c, value in counters.items()
                if c in _SETTINGS
            }
            for period, counters in (used | {"day": self._spending.on(self._day())}).items()
        }

    def has_unpriced_tokens(self) -> bool:
        """Whether today's dollars leave out a model whose price is not known."""
        return self._spending.on(self._day())["unpriced_tokens"] > 0

    def _require_room_in_run(self, run: RunRecord, counters: list[str]) -> None:
        used = self._used_by(run)
        for counter in counters:
            if counter != "runs" and used[counter] >= self._limit(counter, "run"):
                self._exceeded(run, counter, "run")

    def _used_by(self, run: RunRecord) -> dict[str, float]:
        relatives = self._runs.family(run.root) if run.root else []
        family = [run, *(other for other in relatives if other.id != run.id)]
        return {
            counter: sum(each.spent(counter) for each in family) for counter in _SETTINGS if counter != "runs"
        }

    def _day(self) -> str:
        return self._clock.now().date().isoformat()

    def _limit(self, counter: str, period: str) -> float:
        limit: float = getattr(self._config, f"max_{_SETTINGS[counter]}_per_{period}")
        return limit

    def _exceeded(self, run: RunRecord, counter: str, period: str) -> NoReturn:
        later = ", or wait until midnight UTC" if period == "day" else ""
        text = (
            f"The {period}'s limit of {self._limit(counter, period):,} {counter.replace('_', ' ')} is reached. "
            f"Raise budget.max_{_SETTINGS[counter]}_per_{period}{later}."
        )
        # An event has been acknowledged, so it waits for tomorrow's room, if there will be any.
        renews = period == "day" and self._limit(counter, period) > 0
        if self._config.on_exceeded == "stop" and not (renews and run.trigger):
            raise Stop(text)
        midnight = datetime.combine(self._clock.now().date() + timedelta(days=1), time(), UTC)
        raise Waiting(text, reason="budget", until=midnight if renews else None)
