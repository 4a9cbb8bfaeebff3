"""Loads the project that a `langgraph.json` describes: its variables, its folders and its graphs."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from threadkeep.aws.telemetry import logger
from threadkeep.env_file import load_env_file
from threadkeep.errors import Misconfigured
from threadkeep.graphs import state_classes
from threadkeep.graphs.config_file import ConfigFile, named_path
from threadkeep.graphs.imports import find_object

_HONOURED = ("graphs", "dependencies", "env", "$schema")


def read_graphs(given: Path) -> tuple[dict[str, Any], dict[str, str], set[type]]:
    """What each entry names, the descriptions of those that have one, and the project's data classes."""
    config = ConfigFile.read(given)
    _check_servable(config)
    entries, folder = config.graphs, config.path.resolve().parent
    _load_env(config)
    _add_dependencies(config)
    sources, descriptions = {}, {}
    for graph_id, entry in entries.items():
        if isinstance(entry.get("description"), str):
            descriptions[graph_id] = entry["description"]
        try:
            sources[graph_id] = find_object(folder, target := entry.get("path"))
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, Misconfigured) else f"{type(error).__name__}: {error}"
            raise Misconfigured(
                f"{config.path}: the graph {graph_id!r} ({target}) did not load: {cause}"
            ) from error
    return sources, descriptions, state_classes.defined_below(folder)


def _check_servable(config: ConfigFile) -> None:
    if config.ambiguity:
        raise Misconfigured(config.ambiguity)
    if config.keys.get("auth") is not None:
        raise Misconfigured(
            f"{config.path}: `auth` is not supported, and serving without it could expose what it guards. Threadkeep "
            "verifies tokens and keeps users apart itself: set its JWT settings, then remove `auth`."
        )
    if ignored := [key for key in config.keys if key not in _HONOURED]:
        logger.warning(f"{config.path}: Threadkeep does not honour these keys: {', '.join(ignored)}")


def _load_env(config: ConfigFile) -> None:
    """Variables that are set already win, so that a deployment can override the file."""
    if config.env_file is None:
        for name, value in config.env.items():
            os.environ.setdefault(name, value if isinstance(value, str) else json.dumps(value))
        return
    if not config.env_file.is_file():
        logger.warning(f"{config.path}: `env` names {config.keys['env']}, which does not exist")
    load_env_file(config.env_file)


def _add_dependencies(config: ConfigFile) -> None:
    """Local folders become importable. Packages are installed with the code, not here."""
    for name in [*(each for each in reversed(config.dependencies) if each.startswith(".")), "."]:
        folder = named_path(config.path.parent, name).resolve()
        if not folder.exists():
            raise Misconfigured(f"{config.path}: the dependency {name} does not exist.")
        for root in (folder / "src", folder):
            if root.is_dir() and str(root) not in sys.path:
                sys.path.insert(0, str(root))
