"""What a change to a thread does about files. For a thread with none, nothing more is loaded or sent."""

from typing import Any

from threadkeep.files.references import file_ids
from threadkeep.jobs.backend import Backend
from threadkeep.storage.database import Statement


def attaching(backend: Backend, owner: str, thread_key: str, given: Any) -> list[Statement]:
    """Checks the files that `given` refers to. The statements go in the batch that stores it."""
    if not (ids := file_ids(given)):
        return []
    from threadkeep.files.attachments import Attachments

    return Attachments(backend, owner, thread_key).admit(ids)


def delete_with_files(backend: Backend, *statements: Statement) -> None:
    """Sends a batch that may delete files, or the last thread of one, and has the worker erase their objects."""
    if not backend.settings.takes_files:
        backend.db.batch(*statements)
        return
    from threadkeep.files import erasure

    erasure.delete(backend, *statements)
