"""The check that stands before every write of a run."""

from dataclasses import dataclass, field
from uuid import uuid4

from threadkeep.storage.database import Statement

_CHECK = """
SELECT threadkeep.require(EXISTS (
    SELECT FROM threadkeep.threads
    WHERE thread_key = %(thread_key)s AND lease_token = %(token)s FOR NO KEY UPDATE
), 'lease_lost')
"""


@dataclass(frozen=True)
class Fence:
    """Proof of one claim on a thread. The claimant makes the token, so a claim is safe to send twice."""

    thread_key: str
    token: str = field(default_factory=lambda: str(uuid4()))

    def check(self) -> Statement:
        """First in a batch: locks the lease until the batch commits, or undoes it with `LeaseLost`."""
        return Statement(_CHECK, {"thread_key": self.thread_key, "token": self.token}, "fence")
