"""Counters for Prometheus. None has a label for each agent, and a scrape does not read the store."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from selfmod.core.events import Changed, Event, Finished, ToolReturned
from selfmod.runtime.records import is_unfinished


class Metrics:
    def __init__(self, agents: Callable[[], int], readers: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("selfmod_agents", "Agents that are up.", registry=registry).set_function(agents)
        Gauge("selfmod_event_streams", "Clients of live events.", registry=registry).set_function(readers)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"selfmod_{name}", text, labels, registry=registry)

        self.webhooks = counter("webhooks", "Webhook deliveries, by HTTP status.", "status")
        self._runs = counter("runs", "Runs that ended.", "status")
        self._model_calls = counter("model_calls", "Requests to models, in runs that ended.")
        self._tokens = counter("tokens", "Tokens, in runs that ended.", "direction")
        self._dollars = counter("dollars", "The cost of runs that ended.")
        self._tool_calls = counter("tool_calls", "Calls to tools in runs.", "outcome")
        self._changes = counter("changes", "Generations that runs committed.")

    def count(self, event: Event) -> None:
        match event:
            case Finished(run) if not is_unfinished(run):
                self._runs.labels(run.status).inc()
                self._model_calls.inc(run.spent("model_calls"))
                self._tokens.labels("input").inc(run.spent("input_tokens"))
                self._tokens.labels("output").inc(run.spent("output_tokens"))
                self._dollars.inc(run.spent("dollars"))
            case ToolReturned(result):
                self._tool_calls.labels("ok" if result.ok else "failed").inc()
            case Changed():
                self._changes.inc()
