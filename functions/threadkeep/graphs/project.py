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
from threadkeep.graphs.uv_source import source_folders

_SERVED = ("graphs", "dependencies", "env", "auth", "http", "store", "checkpointer", "webhooks", "source")
_FOR_BUILDS = (
    *("$schema", "python_version", "node_version", "api_version", "base_image", "image_distro"),
    *("dockerfile_lines", "pip_config_file", "pip_installer", "keep_pkg_tools", "_INTERNAL_docker_tag"),
)
_NOT_SERVED = {
    "encryption": "its handlers do not run, so data is stored as it is. Use the database's own encryption",
    "priority": "runs start in the order of their arrival. THREADKEEP_ACTIVE_RUNS_PER_USER keeps users fair",
    "ui": "components are not bundled or served. Give them to your front end",
    "ui_config": "components are not bundled or served",
}


def read_graphs(given: Path) -> tuple[dict[str, Any], dict[str, str], set[type]]:
    """What each entry names, the descriptions of those that have one, and the project's data classes."""
    config = ConfigFile.read(given)
    _check_servable(config)
    entries = config.graphs
    _load_env(config)
    _add_dependencies(config)
    sources, descriptions = {}, {}
    for graph_id, entry in entries.items():
        if isinstance(entry.get("description"), str):
            descriptions[graph_id] = entry["description"]
        sources[graph_id] = load(config, f"the graph {graph_id!r}", entry.get("path"))
    return sources, descriptions, state_classes.defined_below(config.path.resolve().parent)


def load(config: ConfigFile, what: str, target: Any) -> Any:
    """The object that the file names as `./file.py:name` or `package.module:name`."""
    try:
        return find_object(config.path.resolve().parent, target)
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, Misconfigured) else f"{type(error).__name__}: {error}"
        raise Misconfigured(f"{config.path}: {what} ({target}) did not load: {cause}") from error


def _check_servable(config: ConfigFile) -> None:
    if config.ambiguity:
        raise Misconfigured(config.ambiguity)
    for key, value in config.keys.items():
        if value and key not in (*_SERVED, *_FOR_BUILDS):
            why = _NOT_SERVED.get(key, "it is not a key that Threadkeep knows")
            logger.warning(f"{config.path}: `{key}` is ignored: {why}")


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
    members = map(str, reversed(source_folders(config)))
    for name in [*members, *(each for each in reversed(config.dependencies) if each.startswith(".")), "."]:
        folder = named_path(config.path.parent, name).resolve()
        if not folder.exists():
            raise Misconfigured(f"{config.path}: the dependency {name} does not exist.")
        for root in (folder / "src", folder):
            if root.is_dir() and str(root) not in sys.path:
                sys.path.insert(0, str(root))
