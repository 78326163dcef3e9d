"""Routes for approvals: the changes and calls that wait for the owner."""

from fastapi import APIRouter

from selfmod.core.approvals import Approval
from selfmod.server.schemas import Reason
from selfmod.server.state import Process

router = APIRouter(prefix="/agents/{agent}/approvals", tags=["approvals"])


@router.get("")
async def list_pending(process: Process) -> list[Approval]:
    """Oldest first."""
    return process.pending()


@router.get("/{approval_id}")
async def get_approval(process: Process, approval_id: str) -> Approval:
    """Pending or decided."""
    return process.records.approval(approval_id)


@router.post("/{approval_id}/approve")
async def approve(process: Process, approval_id: str) -> Approval:
    """Refused if the change no longer passes the gate. Either way, the runs that waited go on."""
    return await process.approve(approval_id)


@router.post("/{approval_id}/reject")
async def reject(process: Process, approval_id: str, body: Reason | None = None) -> Approval:
    """The model is told the reason."""
    return await process.reject(approval_id, body.reason if body else "")
