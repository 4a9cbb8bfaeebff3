"""A scripted OpenAI-compatible server. The `model` fixture gives one; `model.url` is its OPENAI_BASE_URL.

Each chat request takes the next reply queued by `model.script`, or else asks `model.rule`:

    model.script(call("weather", city="Oslo"), say("Cold."))       # a plain string means say(...)
    model.script(calls(call("a", x=1), call("b", y=2)))            # parallel calls
    model.script(malformed_call("transfer", '{"to": '), empty())
    model.script(http_error(429, retry_after=1), http_error(500), drop())
    model.rule = lambda request: say(request.last_user.upper())    # returning None means the default rule

    held = hold()                      # or hold(say("Late.")); with no reply, the rule answers on release
    model.script(held)
    ...
    held.wait_until_reached()          # held.reached is the Event behind it
    held.release()

`call(..., call_id=NO_ID)` leaves the id out. `model.provider` makes it as particular as a real one: see `providers`.
It also serves /responses; such a request's `.api` is "responses", and it reads like any other.

A streamed reply comes a few characters at a time; `say("One two", midway=Hold())` parks after its first
piece.

The default rule: "Transfer 300 to 张三" calls `transfer` with {"to": "张三", "amount": 300}, and "Transfer 1
to A and Transfer 2 to B" (or "... and 2 to B") makes parallel calls. Tool results get "Done: <their
contents, joined by '; '>". Anything else gets "You said: <text>".

`model.requests` lists every chat request as a `ChatRequest`: the JSON body as a dict, with `.messages`,
`.last_user`, `.system`, `.text`, `.tool_names`, `.tool_results`, `.headers` and `.size`. Like the real
service, the server answers 400 to a tool call without its result, or a result without its call;
`model.refusals` lists the reasons.

/embeddings gives bag-of-words vectors (`embed`), so texts that share words are close. It honours
`dimensions`, and otherwise uses `model.embedding_dims`. `model.embedding_requests` lists the bodies.
While `model.embedding_failure = http_error(500)` (or `drop()`, or `hold()`) is set, it answers with that.
"""

import base64
import json
import math
import re
import struct
import uuid
import zlib
from collections import deque
from dataclasses import dataclass

from tests.support.loopback import Hold, LoopbackServer, Response
from tests.support.providers import Lenient
from tests.support.responses_api import ResponsesApi, as_messages

NO_ID = "(no id)"


@dataclass(frozen=True)
class Say:
    content: str | None = None
    tool_calls: tuple = ()  # Of (name, arguments as text, id or None).
    finish_reason: str | None = None
    midway: Hold | None = None
    refusal: str | None = None


class Held(Hold):
    def __init__(self, reply):
        super().__init__()
        self.reply = reply


_DROP = object()


def say(text, *, finish_reason=None, midway=None):
    return Say(text, finish_reason=finish_reason, midway=midway)


def call(name, args=None, /, *, call_id=None, **more_args):
    """Each time it is sent, the call gets a new id, unless `call_id` fixes one."""
    return malformed_call(
        name, json.dumps({**(args or {}), **more_args}, ensure_ascii=False), call_id=call_id
    )


def malformed_call(name, raw_arguments, *, call_id=None):
    return Say(tool_calls=((name, raw_arguments, call_id),))


def calls(*each, text=None):
    return Say(text, tuple(tool_call for reply in each for tool_call in reply.tool_calls))


def empty():
    return Say("")


def http_error(status, message="The model failed.", *, retry_after=None, headers=None, code=None):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    headers = {**(headers or {}), **({} if retry_after is None else {"Retry-After": retry_after})}
    error = {"message": message, "type": kind, "param": None, "code": code}
    return Response.json({"error": error}, status, headers)


def drop():
    """Closes the connection without an answer."""
    return _DROP


def hold(reply=None):
    return Held(reply)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class ChatRequest(dict):
    def __init__(self, request):
        super().__init__(request.json())
        self.headers = request.headers
        self.size = len(request.body)
        self.api = "responses" if request.path.endswith("/responses") else "chat"
        self.messages = as_messages(self["input"]) if self.api == "responses" else self.get("messages", [])

    @property
    def last_user(self):
        return next((text_of(each) for each in reversed(self.messages) if each["role"] == "user"), "")

    @property
    def system(self):
        return "\n".join(text_of(each) for each in self.messages if each["role"] in ("system", "developer"))

    @property
    def text(self):
        """The text of all messages, a line each."""
        return "\n".join(map(text_of, self.messages))

    @property
    def tool_names(self):
        return [tool.get("function", tool)["name"] for tool in self.get("tools", [])]

    @property
    def tool_results(self):
        """The contents of the tool messages that end the request."""
        results = []
        for message in reversed(self.messages):
            if message["role"] != "tool":
                break
            results.insert(0, text_of(message))
        return results


_TRANSFER = re.compile(r"(?:transfer )?(-?\d+(?:\.\d+)?) to (.+?)[.。]?", re.IGNORECASE | re.DOTALL)


def default_rule(request):
    if request.tool_results:
        return say("Done: " + "; ".join(request.tool_results))
    text = request.last_user
    orders = [_TRANSFER.fullmatch(part.strip()) for part in text.split(" and ")]
    if text.lower().startswith("transfer ") and all(orders):
        return calls(*(call("transfer", to=order[2], amount=_number(order[1])) for order in orders))
    return say(f"You said: {text}")


def _number(digits):
    return float(digits) if "." in digits else int(digits)


def embed(text, dims=1536):
    """A unit vector that counts the text's words; each Chinese character is a word."""
    vector = [0.0] * dims
    for word in re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower()) or [""]:
        vector[zlib.crc32(word.encode()) % dims] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


class ScriptedModel(LoopbackServer):
    base_path = "/v1"

    def __init__(self):
        super().__init__()
        self.rule = default_rule
        self.requests = []
        self.refusals = []
        self.embedding_requests = []
        self.embedding_dims = 1536
        self.embedding_failure = None
        self.model_names = ["gpt-6-luna", "text-embedding-3-small"]
        self.shutdown_dates = {}
        self.provider = Lenient()
        self._responses = ResponsesApi()
        self._script = deque()

    def script(self, *replies):
        self._script.extend(replies)

    @property
    def env(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "test-model-key"}

    def handle(self, request):
        # Azure names the model in the path.
        match request.method, re.sub(r"^/openai/deployments/[^/]+", "/v1", request.path):
            case "POST", "/v1/chat/completions" | "/v1/responses":
                return self._chat(ChatRequest(request))
            case "POST", "/v1/embeddings":
                return self._embeddings(request.json())
            case "GET", "/v1/models":
                models = [
                    {"id": name, "object": "model", "created": 0, "owned_by": "tests"}
                    for name in self.model_names
                ]
                return Response.json({"object": "list", "data": models})
            case "GET", path if date := self.shutdown_dates.get(name := path.removeprefix("/v1/models/")):
                return Response.json({"id": name, "object": "model", "shutdown_date": date})
        return http_error(404, f"Unknown route: {request.method} {request.path}")

    def _chat(self, request):
        self.requests.append(request)
        refusal = _refusal(request.messages) or self.provider.refusal(request)
        if refusal := refusal or (request.api == "responses" and self._responses.refusal(request)):
            self.refusals.append(refusal)
            return http_error(400, refusal)
        try:
            reply = self._script.popleft()
        except IndexError:
            reply = None
        reply = self._after_holds(reply)
        for rule in (self.rule, default_rule):
            if reply is None:
                reply = self._after_holds(rule(request))
        if reply is _DROP:
            return None
        if isinstance(reply, Response):
            return reply
        return self._completion(request, say(reply) if isinstance(reply, str) else reply)

    def _after_holds(self, reply):
        while isinstance(reply, Held):
            self.park(reply)
            reply = reply.reply
        return reply

    def _completion(self, request, reply):
        tool_calls = [
            {
                **_id_field(call_id),
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for name, arguments, call_id in reply.tool_calls
        ]
        message = {"role": "assistant", "content": reply.content}
        if tool_calls:
            message["tool_calls"] = tool_calls
        if reply.refusal:
            message["refusal"] = reply.refusal
        self.provider.dress(message)
        finish = reply.finish_reason or ("tool_calls" if tool_calls else "stop")
        read, written = request.size // 4, len(json.dumps(message)) // 4
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        if request.api == "responses":
            return self._responses.reply(request, message, usage)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1700000000, "model": request.get("model")}
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return Response.json({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

        def event(**fields):
            return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()

        def events():
            for position, delta in enumerate(self.provider.deltas(message)):
                yield event(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
                if position == 1 and reply.midway:
                    self.park(reply.midway)
            yield event(choices=[{"index": 0, "delta": {}, "finish_reason": finish}])
            if (request.get("stream_options") or {}).get("include_usage"):
                yield event(choices=[], usage=usage)
            yield b"data: [DONE]\n\n"

        return Response(200, events(), {"Content-Type": "text/event-stream"})

    def _embeddings(self, body):
        self.embedding_requests.append(body)
        if failure := self._after_holds(self.embedding_failure):
            return None if failure is _DROP else failure
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not texts or not all(isinstance(text, str) and text for text in texts):
            return http_error(400, "'input' must be text, or a list of texts, and none may be empty.")
        data = []
        for index, text in enumerate(texts):
            vector = embed(text, body.get("dimensions") or self.embedding_dims)
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        tokens = sum(map(len, texts)) // 4
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return Response.json({"object": "list", "data": data, "model": body["model"], "usage": usage})


def _id_field(call_id):
    if call_id == NO_ID:
        return {}
    return {"id": f"call_{uuid.uuid4().hex[:24]}" if call_id is None else call_id}


def _refusal(messages):
    if not messages:
        return "'messages' must not be empty."
    waiting = set()
    for position, message in enumerate(messages):
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"messages[{position}] has role 'tool' but answers no open call in 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {tool_call["id"] for tool_call in message.get("tool_calls") or []}
    if waiting:
        return f"These 'tool_calls' are not followed by their tool messages: {', '.join(sorted(waiting))}."
    return None
