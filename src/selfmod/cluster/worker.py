"""Joins a runtime's agents to Temporal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from selfmod.cluster.activities import BEAT_SECONDS, Activities
from selfmod.cluster.relay import Relay
from selfmod.cluster.workflows import Conversation, Schedule
from selfmod.core.errors import ConfigError
from selfmod.core.names import require_label
from selfmod.runtime.running_agent import RunningAgent
from selfmod.runtime.runtime import AgentRuntime
from selfmod.runtime.shared_resources import Host
from selfmod.store.deployment import DATABASE_URL, TEMPORAL


def require_cluster(runtime: AgentRuntime) -> None:
    if not runtime.uses_workers:
        raise ConfigError(
            f"A worker needs {DATABASE_URL}, such as postgresql://user:password@host/selfmod, "
            f"and {TEMPORAL}, such as localhost:7233. In Python, they are `database` and `scheduler`."
        )


@asynccontextmanager
async def working(
    runtime: AgentRuntime, *, slots: int = 32, drain: float = 0, queue: str = "selfmod"
) -> AsyncIterator[None]:
    """Starts `runtime`, and works on up to `slots` runs at once. On leaving, they get `drain` seconds to finish."""
    require_cluster(runtime)
    require_label("a queue", queue, 100)
    host: Host[RunningAgent] = Host.join(runtime._deployment)
    try:
        host.is_worker = True
        async with runtime:
            client, activities = await _connect(host.deployment.scheduler.strip()), Activities(host)
            worker = Worker(
                client,
                task_queue=queue,
                workflows=[Conversation, Schedule],
                activities=[activities.take_turn, activities.tick],
                workflow_runner=UnsandboxedWorkflowRunner(),
                # A cached workflow would first be offered to the worker that had it, though that has died.
                max_cached_workflows=0,
                max_concurrent_activities=slots,
                max_heartbeat_throttle_interval=timedelta(seconds=BEAT_SECONDS),
                graceful_shutdown_timeout=timedelta(seconds=drain),
            )
            async with worker, asyncio.TaskGroup() as tasks:
                relay = tasks.create_task(Relay(host, client, queue).keep_telling())
                yield
                relay.cancel()
    finally:
        await host.leave()


async def _connect(address: str) -> Client:
    """The namespace, TLS and an API key come from Temporal's own variables, such as TEMPORAL_NAMESPACE."""
    settings = ClientConfig.load_client_connect_config(disable_file=True)
    settings["target_host"] = address
    try:
        client = await Client.connect(**settings)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except RPCError as error:
        raise ConfigError(
            f"Temporal at {address} refused: {error.message} Check TEMPORAL_NAMESPACE."
        ) from None
    except (RuntimeError, ValueError) as error:
        raise ConfigError(f"Cannot reach Temporal at {address}: {error}. Check {TEMPORAL}.") from None
    return client
