"""Reads a `langgraph.json`, and imports the graphs that it names."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from threadkeep.aws.telemetry import logger
from threadkeep.config_paths import config_file, named_path
from threadkeep.env_file import decode, load_env_file
from threadkeep.errors import Misconfigured
from threadkeep.graphs import state_classes
from threadkeep.graphs.imports import find_object

_HONOURED = ("graphs", "dependencies", "env", "$schema")


def read_graphs(path: Path) -> tuple[dict[str, Any], dict[str, str], set[type]]:
    """What each entry names, the descriptions of those that have one, and the project's data classes."""
    path = config_file(path)
    config, folder = _read(path), path.resolve().parent
    if config.get("auth") is not None:
        raise Misconfigured(
            f"{path}: `auth` is not supported, and serving without it could expose what it guards. Threadkeep "
            "verifies tokens and keeps users apart itself: set its JWT settings, then remove `auth`."
        )
    if ignored := [key for key in config if key not in _HONOURED]:
        logger.warning(f"{path}: Threadkeep does not honour these keys: {', '.join(ignored)}")
    entries = config.get("graphs")
    if not (isinstance(entries, dict) and entries):
        raise Misconfigured(f'{path}: `graphs` must name at least one, as {{"agent": "./agent.py:graph"}}.')
    _load_env(path, config.get("env"))
    _add_dependencies(path, config.get("dependencies") or [])
    sources, descriptions = {}, {}
    for graph_id, entry in entries.items():
        target = entry.get("path") if isinstance(entry, dict) else entry
        if isinstance(entry, dict) and isinstance(entry.get("description"), str):
            descriptions[graph_id] = entry["description"]
        try:
            sources[graph_id] = find_object(folder, target)
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, Misconfigured) else f"{type(error).__name__}: {error}"
            raise Misconfigured(f"{path}: the graph {graph_id!r} ({target}) did not load: {cause}") from error
    return sources, descriptions, state_classes.defined_below(folder)


def _read(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise Misconfigured(f"{path}: `{repeated[0]}` is given twice.")
        return dict(pairs)

    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise Misconfigured(f"THREADKEEP_CONFIG: could not read {path}: {error.strerror}.") from error
    if "\ufffd" in text:
        raise Misconfigured(f"{path} has unreadable characters. Save it as UTF-8.")
    try:
        config = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise Misconfigured(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON takes straight double quotes, and no comments or trailing commas."
        ) from error
    if not isinstance(config, dict):
        raise Misconfigured(f"{path} must hold a JSON object with `graphs`.")
    return config


def _load_env(path: Path, env: Any) -> None:
    """Variables that are set already win, so that a deployment can override the file."""
    if isinstance(env, str):
        file = named_path(path.parent, env)
        if not file.is_file():
            logger.warning(f"{path}: `env` names {env}, which does not exist")
        load_env_file(file)
    elif isinstance(env, dict):
        for name, value in env.items():
            os.environ.setdefault(name, value if isinstance(value, str) else json.dumps(value))
    elif env is not None:
        raise Misconfigured(f"{path}: `env` must be the path of a file, or an object of variables.")


def _add_dependencies(path: Path, dependencies: Any) -> None:
    """Local folders become importable. Packages are installed with the code, not here."""
    if not (isinstance(dependencies, list) and all(isinstance(each, str) for each in dependencies)):
        raise Misconfigured(f'{path}: `dependencies` must be a list, such as ["."].')
    for name in [*(each for each in reversed(dependencies) if each.startswith(".")), "."]:
        folder = named_path(path.parent, name).resolve()
        if not folder.exists():
            raise Misconfigured(f"{path}: the dependency {name} does not exist.")
        for root in (folder / "src", folder):
            if root.is_dir() and str(root) not in sys.path:
                sys.path.insert(0, str(root))
