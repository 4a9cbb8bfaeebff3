"""Durable LangGraph agents on AWS Lambda.

The names for graph authors load on first use, so that a handler that needs no LangChain imports none.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# LangGraph reads this once, at import. With it, a checkpoint can rebuild only the state's own classes.
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"

if TYPE_CHECKING:
    from threadkeep.authoring.approval_middleware import ApprovalMiddleware
    from threadkeep.authoring.context import caller
    from threadkeep.authoring.files import File, aread_file, inline_files, read_file
    from threadkeep.authoring.gate import Decision, agate, gate
    from threadkeep.authoring.memory_middleware import MemoryMiddleware
    from threadkeep.authoring.once import aonce, idempotency_key, once
    from threadkeep.files.references import file_ids
    from threadkeep.identity import Approver
    from threadkeep.snapstart.hooks import after_restore, before_snapshot
    from threadkeep.storage.serialization.classes import storable

__all__ = [
    "ApprovalMiddleware",
    "Approver",
    "Decision",
    "File",
    "MemoryMiddleware",
    "after_restore",
    "agate",
    "aonce",
    "aread_file",
    "before_snapshot",
    "caller",
    "file_ids",
    "gate",
    "idempotency_key",
    "inline_files",
    "once",
    "read_file",
    "storable",
]

_HOMES = {
    "ApprovalMiddleware": "authoring.approval_middleware",
    "Approver": "identity",
    "Decision": "authoring.gate",
    "File": "authoring.files",
    "MemoryMiddleware": "authoring.memory_middleware",
    "after_restore": "snapstart.hooks",
    "agate": "authoring.gate",
    "aonce": "authoring.once",
    "aread_file": "authoring.files",
    "before_snapshot": "snapstart.hooks",
    "caller": "authoring.context",
    "file_ids": "files.references",
    "gate": "authoring.gate",
    "idempotency_key": "authoring.once",
    "inline_files": "authoring.files",
    "once": "authoring.once",
    "read_file": "authoring.files",
    "storable": "storage.serialization.classes",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'threadkeep' has no attribute {name!r}")
    return getattr(import_module(f"threadkeep.{_HOMES[name]}"), name)
