"""Reads the graphs' secrets again after a restore. They may have been rotated in the weeks since the snapshot."""

import os
from collections.abc import Iterable
from typing import Any

from threadkeep.aws.secrets import export_for_graphs, exported
from threadkeep.aws.telemetry import logger
from threadkeep.compat import held_keys
from threadkeep.settings import Settings


class Keys:
    def __init__(self) -> None:
        self._before: dict[str, str] = {}
        self._holders: list[held_keys.Holder] = []

    def find(self, objects: Iterable[Any]) -> None:
        """A client, such as a module's `ChatOpenAI`, took its key from the environment when it was made."""
        self._before = exported()
        self._holders = held_keys.find(objects, set(self._before.values()))

    def renew(self, settings: Settings) -> None:
        export_for_graphs(settings)
        changed = sorted(name for name, value in self._before.items() if os.environ.get(name) != value)
        if not changed:
            return
        held_keys.forget_langsmiths_variables()
        for holder in self._holders:
            now = {os.environ.get(name) for name, value in self._before.items() if value == holder.key}
            # If two variables had this value and now differ, the key could be sent to the wrong service.
            if len(now) == 1 and (key := now.pop()):
                holder.replace(key)
        logger.warning(
            "Secrets have changed since the snapshot. Deploy again to take a new one", names=changed
        )
