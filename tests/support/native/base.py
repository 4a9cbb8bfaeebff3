import json
import uuid
from collections import deque
from dataclasses import dataclass, field

from tests.support.conversations import add, findings
from tests.support.loopback import LoopbackServer, Response
from tests.support.model import call, default_rule, say

KEY = "key-from-the-secret"


class Refusal(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Refusal(reason)


@dataclass
class Prompt:
    """A request, in the same words for every provider."""

    body: dict
    streamed: bool
    system: str = ""
    last_user: str = ""
    tool_names: list = field(default_factory=list)
    tool_results: list = field(default_factory=list)
    # How many pieces of signed reasoning came back.
    signatures: int = 0


@dataclass
class Midway:
    """A stream that fails after its first words. With no `kind`, the connection breaks."""

    kind: str | None


DROP = object()


class Provider(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.prompts, self.refusals, self._script = [], [], deque()

    def script(self, *replies):
        self._script.extend(replies)

    def midway(self, kind=None):
        return Midway(kind)

    @property
    def environment(self):
        return {self.key_variable: KEY}

    def settings(self, **options):
        secret = json.dumps(self.environment)
        return {"model": self.model, "model_options": self.options | options, "environment_secret": secret}

    def handle(self, request):
        if not self.has_key(request.headers):
            return self.error("bad key")
        try:
            prompt = self.read(request)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return self.refuse(str(refusal))
        self.prompts.append(prompt)
        reply = self._script.popleft() if self._script else _rule(prompt)
        if reply is DROP or isinstance(reply, Response):
            return None if reply is DROP else reply
        if isinstance(reply, Midway):
            return Response(200, self._broken(prompt, reply.kind), {"Content-Type": self.stream_type})
        reply = say(reply) if isinstance(reply, str) else reply
        calls = [(uuid.uuid4().hex, name, json.loads(arguments)) for name, arguments, _ in reply.tool_calls]
        if prompt.streamed:
            events = [*self.events(prompt, reply.content, calls)]
            return Response(200, iter(events), {"Content-Type": self.stream_type})
        return Response.json(self.whole(prompt, reply.content, calls))

    def _broken(self, prompt, kind):
        assert prompt.streamed
        yield from [*self.events(prompt, "These words must be forgotten.", [])][:-4]
        if kind is None:
            raise ConnectionError
        yield self.error_event(kind)


def _rule(prompt):
    if prompt.system.startswith("Summarise"):
        return say("They spoke of otters.")
    if not prompt.system.startswith("You keep the long-term memory"):
        return default_rule(prompt)
    said = [each["text"] for each in json.loads(prompt.last_user)["new_messages"] if each["role"] == "user"]
    found = findings(*(add(text, text) for text in said))
    return call(prompt.tool_names[0], json.loads(found)) if prompt.tool_names else say(found)
