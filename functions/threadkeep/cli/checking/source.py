"""Tells whose code can pause a run, and reads from its source what bytecode does not show."""

import ast
import dis
import linecache
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_ENGINES = ("langgraph", "threadkeep")


def package_of(module: str) -> str:
    return str(module).partition(".")[0]


def is_followed(module: str) -> bool:
    """True for a project's own code, the shipped agent, and any library that builds on LangGraph or on us."""
    package = package_of(module)
    if package in _ENGINES or package in sys.stdlib_module_names:
        return str(module).startswith("threadkeep.agent.")
    return not _is_installed(sys.modules.get(module)) or _builds_on_an_engine(package)


def _is_installed(module: ModuleType | None) -> bool:
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return "site-packages" in file or "dist-packages" in file


@cache
def _builds_on_an_engine(package: str) -> bool:
    modules = [each for name, each in list(sys.modules.items()) if package_of(name) == package]
    values = (value for each in modules for value in list(getattr(each, "__dict__", {}).values()))
    return any(package_of(_home_of(value)) in _ENGINES for value in values)


def _home_of(value: Any) -> str:
    if type(value) is ModuleType:
        return value.__name__
    return str(value.__module__) if issubclass(type(value), type | FunctionType) else ""


def methods_below(folder: Path) -> dict[str, list[Any]]:
    """By name, the members of the classes that the project's imported modules define."""
    found = defaultdict(list)
    for name, module in list(sys.modules.items()):
        scope = getattr(module, "__dict__", {})
        if Path(scope.get("__file__") or "").is_relative_to(folder) and not _is_installed(module):
            for cls in scope.values():
                if issubclass(type(cls), type) and cls.__module__ == name:
                    for member, value in vars(cls).items():
                        found[member].append(value)
    return found


def first_argument(code: CodeType, callee: dis.Instruction) -> str | None:
    """What the function that this instruction loads is called with, if that is a plain string."""
    linecache.checkcache(code.co_filename)
    source, place = "".join(linecache.getlines(code.co_filename)), callee.positions
    return place and _first_arguments(source).get((place.end_lineno, place.end_col_offset))


@cache
def _first_arguments(source: str) -> dict[tuple[int | None, int | None], str]:
    """By where the called expression ends."""
    found = {}
    for call in (each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.Call)):
        given = [*call.args, *(each.value for each in call.keywords if each.arg == "name")]
        if given and isinstance(given[0], ast.Constant) and isinstance(given[0].value, str):
            found[call.func.end_lineno, call.func.end_col_offset] = given[0].value
    return found
