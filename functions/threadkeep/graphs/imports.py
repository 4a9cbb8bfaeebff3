"""Imports what an entry of `langgraph.json` names.

A checkpoint names the classes in its state by module. So a file's module name depends only on its place in
the project, never on where the project is installed.
"""

import importlib
import importlib.util
import os
import sys
from functools import reduce
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from threadkeep.errors import Misconfigured
from threadkeep.text import digest


def find_object(folder: Path, target: Any) -> Any:
    """`target` is `./path/to/file.py:name` or `package.module:name`."""
    location, _, name = target.strip().rpartition(":") if isinstance(target, str) else ("", "", "")
    location, name = location.strip().replace("\\", "/"), name.strip()
    if not (location and name):
        raise Misconfigured("write it as ./file.py:name or package.module:name.")
    importlib.invalidate_caches()
    if location.endswith((".js", ".mjs", ".ts", ".mts")):
        raise Misconfigured("only Python can be served.")
    is_file = location.endswith(".py") or "/" in location
    module = _import_file(folder, folder / location) if is_file else importlib.import_module(location)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise Misconfigured(f"{location} has no `{name}`.") from None


def _import_file(folder: Path, file: Path) -> ModuleType:
    file = Path(os.path.normpath(file))
    if file.suffix != ".py" or not file.is_file():
        raise Misconfigured(f"there is no Python file {file}.")
    root = _root_of(folder, file)
    parts = file.relative_to(root).with_suffix("").parts
    if any("." in part for part in parts[:-1]):
        root, parts = file.parent, parts[-1:]
    name = ".".join(parts).removesuffix(".__init__")
    if str(root) not in sys.path:
        sys.path.append(str(root))
    if not (root / "__init__.py").exists() and _leads_to(parts, root):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            if "relative import" not in str(error):
                raise
    return importlib.import_module(f"{_private_package(folder, root)}.{name}")


def _root_of(folder: Path, file: Path) -> Path:
    """The folder that the file's own absolute imports would start from."""
    root = file.parent
    if not (root / "__init__.py").exists():
        return next((each for each in (folder / "src", folder) if file.is_relative_to(each)), root)
    while (root / "__init__.py").exists() and root not in (folder, folder / "src", root.parent):
        root = root.parent
    return root


def _leads_to(parts: tuple[str, ...], root: Path) -> bool:
    """False if the name is taken, by another graph's file or by a library."""
    try:
        spec = importlib.util.find_spec(parts[0])
    except ValueError:
        return False
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or ""]
    expected = (root / (parts[0] if len(parts) > 1 else f"{parts[0]}.py")).resolve()
    return any(Path(each).resolve() == expected for each in places)


def _private_package(folder: Path, root: Path) -> str:
    name = f"threadkeep_graphs_{digest(Path(os.path.relpath(root, folder)).as_posix())[:8]}"
    while name in sys.modules and list(sys.modules[name].__path__) != [str(root)]:
        name += "_"
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(root)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return name
