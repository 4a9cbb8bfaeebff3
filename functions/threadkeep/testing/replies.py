"""What a script is made of. A test's module imports this, so it imports nothing slow."""

from dataclasses import dataclass
from typing import Any

NO_KEY = "threadkeep-testing"
# Nothing can listen on port 0, so a request that the script does not answer reaches nobody.
NO_SERVER = "http://127.0.0.1:0/v1"


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: dict[str, Any]


def call(tool: str, /, **args: Any) -> ToolCall:
    """A reply in which the model calls a tool. A list of them, with or without text, is one reply."""
    return ToolCall(tool, args)
