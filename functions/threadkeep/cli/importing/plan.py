"""What an import works with, and what it was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from langgraph.checkpoint.serde.base import CipherProtocol

from threadkeep.cli.importing.rules import Rules
from threadkeep.cli.importing.source import Source
from threadkeep.engine.engine import Engine


@dataclass(frozen=True)
class Plan:
    source: Source
    engine: Engine
    rules: Rules
    cipher: CipherProtocol | None
    dry_run: bool
    notify: bool
    restore_deleted: bool
    # Keys of a thread's metadata that are to hold its user's id.
    owner_tags: Sequence[str] = ()
