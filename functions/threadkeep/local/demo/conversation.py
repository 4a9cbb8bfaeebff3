"""A Chat Completions request as the rules read it, and what they answer."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

HAN = re.compile("[\u4e00-\u9fff]")
# What Threadkeep puts before each file, or in its place.
_FILE_NOTE = re.compile(r"\[File (?:(.*), |with )id tkf_\w+\.(.*)\]")


@dataclass(frozen=True)
class Call:
    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)


class Conversation:
    def __init__(self, request: dict[str, Any]) -> None:
        self.schema_name = (request.get("response_format") or {}).get("json_schema", {}).get("name")
        self.messages: list[dict[str, Any]] = request["messages"]
        offered = [] if request.get("tool_choice") == "none" else request.get("tools") or []
        self.tools: dict[str, dict[str, Any]] = {
            tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in offered
        }
        self.instructions = "\n".join(self._texts("system", "developer"))
        self.said = self._texts("user")
        self.question = self.said[-1] if self.said else ""

    @property
    def chinese(self) -> bool:
        """A Chinese name in an English sentence, as in "Transfer 300 to 张三", leaves it English."""
        english = re.search(r"\b(to|in|for|is|am|i|my|the)\b", self.question, re.IGNORECASE)
        return bool(HAN.search(self.question)) and not english

    @property
    def files(self) -> list[str]:
        """The names of the files that came with the question."""
        content = next((each["content"] for each in reversed(self.messages) if each["role"] == "user"), "")
        parts = content if isinstance(content, list) else []
        notes = (_FILE_NOTE.fullmatch(part.get("text", "")) for part in parts)
        return [note[1] for note in notes if note and not note[2]]

    def say(self, english: str, chinese: str) -> str:
        return chinese if self.chinese else english

    def results(self) -> list[tuple[Call, str]]:
        """The tool results that end the conversation, each with the call that it answers."""
        calls = {
            call["id"]: Call(call["function"]["name"], json.loads(call["function"]["arguments"] or "{}"))
            for message in self.messages
            for call in message.get("tool_calls") or []
        }
        results: list[tuple[Call, str]] = []
        for message in reversed(self.messages):
            if message["role"] != "tool":
                break
            results.insert(0, (calls[message["tool_call_id"]], _text(message)))
        return results

    def _texts(self, *roles: str) -> list[str]:
        return [_text(message) for message in self.messages if message["role"] in roles]


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(
        part["text"] for part in content if "text" in part and not _FILE_NOTE.fullmatch(part["text"])
    )
