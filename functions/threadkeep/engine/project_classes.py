"""Finds the data classes that a project's own files define, which strict deserialization may then rebuild.

No state schema names the result of a `@task` or of `once`, a `Send`'s argument or a `response_format`.
"""

import os
import sys
from pathlib import Path

from threadkeep.storage.serialization.classes import holds_data


def defined_below(folder: Path) -> set[type]:
    """In the modules imported so far, at the top level or inside another class."""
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
