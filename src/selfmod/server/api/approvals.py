"""What waits for the owner."""

from typing import Annotated

from fastapi import APIRouter, Depends

from selfmod.core.approvals import Approval
from selfmod.server.errors import changing_state, looking_up
from selfmod.server.hub import Process, TheHub
from selfmod.server.shapes import Reason

router = APIRouter(prefix="/agents/{agent}/approvals", tags=["approvals"])


async def _approval(process: Process, hub: TheHub, approval_id: str) -> Approval:
    with looking_up():
        return hub.records(process).approvals.get(approval_id)


TheApproval = Annotated[Approval, Depends(_approval)]


@router.get("")
async def list_pending(process: Process) -> list[Approval]:
    """Oldest first."""
    return process.pending()


@router.get("/{approval_id}")
async def get_approval(approval: TheApproval) -> Approval:
    """Pending or decided."""
    return approval


@router.post("/{approval_id}/approve")
async def approve(process: Process, approval: TheApproval) -> Approval:
    """Refused if the change no longer passes the gate. Either way, the runs that waited go on."""
    with changing_state():
        return await process.approve(approval.id)


@router.post("/{approval_id}/reject")
async def reject(process: Process, approval: TheApproval, body: Reason | None = None) -> Approval:
    """The model is told the reason."""
    with changing_state():
        return await process.reject(approval.id, body.reason if body else "")
