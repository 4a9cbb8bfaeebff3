"""The scripted model. It answers in place of the network, so it serves any OpenAI client, whenever that was made."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_openai import ChatOpenAI
from pydantic import PrivateAttr

from threadkeep.testing import openai_wire
from threadkeep.testing.processes import Process, current_process, current_step
from threadkeep.testing.replies import NO_SERVER, ToolCall


@dataclass(frozen=True)
class ModelRequest:
    """`body` is the JSON that the client sent, to Chat Completions or to the Responses API."""

    body: dict[str, Any]

    @property
    def texts(self) -> list[str]:
        """The text of each message or tool result, oldest first."""
        given = self.body.get("messages") or self.body.get("input") or []
        items = [{"content": given}] if isinstance(given, str) else given
        contents = (each.get("content") or each.get("output") or "" for each in items)
        return [
            each if isinstance(each, str) else "".join(p.get("text", "") for p in each) for each in contents
        ]

    @property
    def tools(self) -> list[str]:
        return [each.get("function", each).get("name", each["type"]) for each in self.body.get("tools", [])]


# A dict is structured output.
Reply = str | dict[str, Any] | ToolCall | list[str | ToolCall]
Rule = Callable[[ModelRequest], Reply]


@dataclass(eq=False)
class _Given:
    process: Process
    step: object
    request: ModelRequest
    reply: Reply


@dataclass
class Script:
    replies: list[Reply] = field(default_factory=list)
    rule: Rule | None = None
    requests: list[ModelRequest] = field(default_factory=list)
    # Why the test must fail. The graph gets only an error of the model, which it may swallow.
    faults: list[Exception] = field(default_factory=list)
    _given: list[_Given] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, request: Any) -> dict[str, Any] | None:
        """None unless this httpx request is from OpenAI's client, or from one generated like it."""
        path = request.url.path
        if "x-stainless-lang" not in request.headers or request.method != "POST":
            return None
        if path.endswith("/embeddings"):
            return openai_wire.embeddings(json.loads(request.content))
        if not path.endswith(("/chat/completions", "/responses")):
            return None
        asked = ModelRequest(json.loads(request.content))
        shape = openai_wire.response if path.endswith("/responses") else openai_wire.chat_completion
        try:
            return shape(asked.body, *_parts(_as_asked(self._reply_to(asked), asked)))
        except Exception as error:
            self.faults.append(error)
            return openai_wire.refusal(str(error))

    def rewind(self, replies: list[Reply], rule: Rule | None, requests: list[ModelRequest]) -> None:
        self.replies, self.rule, self.requests = list(replies), rule, list(requests)
        self.faults, self._given = [], []

    def _reply_to(self, request: ModelRequest) -> Reply:
        process, step = current_process(), current_step()
        with self._lock:
            if process:
                process.raise_if_dead()
            self.requests.append(request)
            # A step that runs again after a kill gets the reply that died with it, not the script's next.
            lost = [each for each in self._given if each.process.dead and each.step == step]
            if lost:
                again = next((each for each in lost if each.request.texts == request.texts), lost[0])
                self._given.remove(again)
                return again.reply
            if self.replies:
                reply = self.replies.pop(0)
                if process:
                    self._given.append(_Given(process, step, request, reply))
                return reply
        if self.rule:
            return self.rule(request)
        raise AssertionError(
            f"The model's script has no reply left for {''.join(request.texts[-1:])[:200]!r}. "
            "Add one with threadkeep.model.script(...)."
        )


def _as_asked(reply: Reply, request: ModelRequest) -> Reply:
    """For some models, LangChain gets structured output by forcing a call to a tool."""
    choice = request.body.get("tool_choice")
    if isinstance(reply, dict) and isinstance(choice, dict):
        return ToolCall(choice.get("function", choice)["name"], reply)
    return reply


def _parts(reply: Reply) -> tuple[str, list[ToolCall]]:
    parts = reply if isinstance(reply, list) else [json.dumps(reply) if isinstance(reply, dict) else reply]
    if not all(isinstance(each, str | ToolCall) for each in parts):
        raise TypeError(f"A reply is text, call(...), a list of those, or a dict, and not {reply!r}.")
    text = "".join(each for each in parts if isinstance(each, str))
    return text, [each for each in parts if isinstance(each, ToolCall)]


class ScriptedModel(ChatOpenAI):
    """The script of every OpenAI client in the test. It is such a client itself, to give to a graph's factory."""

    _script: Script = PrivateAttr()

    def __init__(self, script: Script, **options: Any) -> None:
        super().__init__(model="scripted", base_url=NO_SERVER, max_retries=0, **options)
        self._script = script

    def script(self, *replies: Reply) -> None:
        """Adds replies, which are given in this order, one to each request."""
        for reply in replies:
            _parts(reply)
        self._script.replies += replies

    def otherwise(self, rule: Rule) -> None:
        """Has `rule` answer whenever the script is empty."""
        self._script.rule = rule

    @property
    def requests(self) -> list[ModelRequest]:
        return self._script.requests
