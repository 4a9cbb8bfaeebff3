"""The stock saver copies a run's `configurable` into the metadata of its checkpoints, API keys and all."""

from collections.abc import Mapping
from typing import Any

from threadkeep.errors import Invalid
from threadkeep.service.policies import config_policy

_OF_LANGGRAPH = ("source", "step", "delta_writes_versioned")


def without_secrets(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if not _is_secret(name, value)}


def of_caller(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What the caller had put in the config, as far as a request here could have."""
    scalars = {
        name: value
        for name, value in metadata.items()
        if isinstance(value, str | int | float) and name not in _OF_LANGGRAPH
    }
    return config_policy.admitted(without_secrets(scalars), "metadata")


def _is_secret(name: str, value: Any) -> bool:
    try:
        config_policy.refuse_secrets({name: value} if isinstance(value, str) else {}, "metadata")
    except Invalid:
        return True
    return False
