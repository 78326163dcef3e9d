"""Run agent code in worker processes that the kernel confines."""

from selfmod.sandbox.guest.protocol import WRITING
from selfmod.sandbox.jobs import Code, ExampleFailure, Fault, HostCall, Outcome, Scope
from selfmod.sandbox.lost_workers import WorkerLost, retry_if_lost
from selfmod.sandbox.sandbox import Sandbox
from selfmod.sandbox.selfcheck import Report
from selfmod.sandbox.worker import Worker

__all__ = [
    "WRITING",
    "Code",
    "ExampleFailure",
    "Fault",
    "HostCall",
    "Outcome",
    "Report",
    "Sandbox",
    "Scope",
    "Worker",
    "WorkerLost",
    "retry_if_lost",
]
