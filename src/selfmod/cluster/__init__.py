"""Workers that share agents through PostgreSQL and Temporal."""

from selfmod.cluster.worker import working

__all__ = ["working"]
