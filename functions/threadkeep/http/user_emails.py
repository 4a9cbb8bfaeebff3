"""Keeps each user's mail address as the last verified one that a request carried."""

import time

from anyio import to_thread

from threadkeep.identity import Caller
from threadkeep.runs import users
from threadkeep.storage.database import Database

# Another sandbox may have stored another address meanwhile, so what we wrote is trusted only this long.
_TRUSTED_SECONDS = 60


class UserEmails:
    def __init__(self) -> None:
        self._noted: dict[str, str] = {}
        self._since = time.monotonic()

    async def note(self, db: Database, caller: Caller, path: str) -> None:
        if time.monotonic() - self._since > _TRUSTED_SECONDS:
            self._noted, self._since = {}, time.monotonic()
        if path in ("/chat/ask", "/me", "/me/export"):
            # An ask stores the address in its own round trip. Checking an erasure must not undo it.
            self._noted.pop(caller.owner, None)
        elif caller.email and self._noted.get(caller.owner) != caller.email:
            await to_thread.run_sync(users.note_email, db, caller)
            self._noted[caller.owner] = caller.email
