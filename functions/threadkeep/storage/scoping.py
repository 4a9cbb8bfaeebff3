"""The one place where a caller's names become stored keys. These are stored formats: never change them."""

import re
from collections.abc import Sequence

from threadkeep.identity import Caller
from threadkeep.text import digest

SHARED = "shared"
# The Store prefix above the receipts of `threadkeep import`. No namespace can reach it.
IMPORTS = "threadkeep-imports"
_SPECIAL = re.compile("[.%*\x00\ud800-\udfff]")
_ESCAPE = re.compile("%([0-9a-f]{4})")


def thread_key(caller: Caller, thread_id: str) -> str:
    """The `thread_id` column of LangGraph's tables. Two users may give their threads the same name."""
    return digest("thread", caller.owner, thread_id)


def memory_prefix(owner: str) -> str:
    """The Store prefix of a user's memories. No namespace that a graph or a route names can reach it."""
    return f"memories.{owner}"


def user_root(owner: str) -> str:
    """The Store prefix above every namespace of one user."""
    return f"users.{owner}"


def scopes_of(owner: str) -> dict[str, str]:
    """The parameters of a query that finds all of a user's rows."""
    return {"owner": owner, "root": user_root(owner), "memories": memory_prefix(owner)}


def tenant_root(tenant_key: str) -> str:
    """The Store prefix above a tenant's `shared` namespace."""
    return f"tenants.{tenant_key}"


def encode_label(label: str) -> str:
    """Reversible, and free of the Store's separator, its wildcard and what Postgres cannot hold."""
    return _SPECIAL.sub(lambda found: f"%{ord(found[0]):04x}", label)


def store_prefix(root: str, namespace: Sequence[str]) -> str:
    return ".".join([root, *map(encode_label, namespace)])


def decode_labels(labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), label) for label in labels)


def namespace_of(prefix: str) -> tuple[str, ...]:
    """The inverse of `store_prefix`. Every root has two parts."""
    return decode_labels(prefix.split(".")[2:])
