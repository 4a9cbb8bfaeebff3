"""Finds the classes that strict deserialization may rebuild: a graph's state's, and a project's own."""

import os
import sys
from pathlib import Path
from typing import Any

from threadkeep.compat.checkpoints import allowed_by
from threadkeep.storage.serialization.classes import holds_data, named_in


def defined_below(folder: Path) -> set[type]:
    """The data classes in the modules imported so far, at the top level or inside another class.

    No state schema names the result of a `@task` or of `once`, a `Send`'s argument or a `response_format`.
    """
    root, found = f"{folder}{os.sep}", set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if file.startswith(root) and "site-packages" not in file.removeprefix(root):
            scopes: list[object] = [module]
            for scope in scopes:
                inner = (each for each in vars(scope).values() if isinstance(each, type))
                scopes += [each for each in inner if each.__module__ == name and each not in scopes]
            found |= {each for each in scopes if isinstance(each, type) and holds_data(each)}
    return found


def declared_by(graph: Any) -> set[Any]:
    """What strict deserialization may rebuild. LangGraph's own list has only names, and `with_config()` drops it."""
    channels = getattr(graph, "channels", {}).values()
    annotations = [
        *getattr(getattr(graph, "builder", None), "schemas", ()),
        getattr(graph, "context_schema", None),
        *(getattr(channel, name, None) for channel in channels for name in ("ValueType", "UpdateType")),
    ]
    # The graph's own checkpointer is replaced, but what its author allowed there still counts.
    serde = getattr(getattr(graph, "checkpointer", None), "serde", None)
    return allowed_by(serde) | {cls for each in annotations for cls in named_in(each)}
