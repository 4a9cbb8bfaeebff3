"""Anthropic's Messages API, and Claude behind Bedrock's Converse API."""

import hashlib
import json
import re
import struct
import zlib
from urllib.parse import unquote

from tests.support.loopback import Response
from tests.support.native.base import KEY, Prompt, Provider, require
from tests.support.providers import pieces

THOUGHT = "Let me think."
STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class _Claude(Provider):
    """Checks a request in the Messages API's form. With `binds_thinking`, it is one of the newer models."""

    binds_thinking = False

    def _read(self, body, streamed, system, tools, messages, *, forced, thinks):
        require(messages and messages[0]["role"] == "user", "A conversation must start with a user message.")
        require(messages[-1]["role"] == "user", "The conversation must end with a user message.")
        require(not (forced and thinks), "Thinking may not be enabled when tool_choice forces tool use.")
        for name, schema in tools.items():
            require(re.fullmatch(r"[\w-]{1,64}", name), "tools: the name does not match its pattern")
            plain = schema.get("type") == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}
            require(plain, "input_schema must be an object, with no oneOf, allOf or anyOf at the top level")
        prompt, waiting = Prompt(body, streamed, system, tool_names=list(tools)), []
        for place, message in enumerate(messages):
            blocks = message["content"]
            require(message["role"] in ("user", "assistant"), f"Unexpected role {message['role']}")
            require(blocks, "all messages must have non-empty content")
            results = [each for each in blocks if each["type"] == "tool_result"]
            answered = sorted(each["tool_use_id"] for each in blocks[: len(results)] if each in results)
            require(answered == sorted(waiting), "`tool_use` ids need `tool_result` blocks immediately after")
            waiting = [each["id"] for each in blocks if each["type"] == "tool_use"]
            require(all(re.fullmatch(r"[\w-]{1,64}", each) for each in waiting), "tool_use.id is not valid")
            for block in blocks:
                self._check_block(block, self._signature(system, tools, messages[:place]))
                prompt.signatures += block["type"] == "thinking"
            texts = [each["text"] for each in blocks if each["type"] == "text"]
            if message["role"] == "user":
                prompt.last_user = texts[-1] if texts else prompt.last_user
                prompt.tool_results = [] if texts else [_text(each["content"]) for each in results]
        if thinks and prompt.tool_results and not self.binds_thinking:
            first = messages[-2]["content"][0]["type"]
            require(first == "thinking", f"Expected `thinking` or `redacted_thinking`, but found `{first}`")
        prompt.signature = self._signature(system, tools, messages)
        return prompt

    def _check_block(self, block, signature):
        kind = block["type"]
        known = ("text", "image", "document", "thinking", "tool_use", "tool_result")
        require(kind in known, f"Input tag '{kind}' is not expected")
        require(not block.keys() & {"index", "extras", "partial_json"}, "Extra inputs are not permitted")
        require(kind != "text" or block["text"].strip(), "text content blocks must be non-empty")
        require(kind != "tool_use" or isinstance(block["input"], dict), "Input should be a valid dictionary")
        if kind == "thinking":
            require((block["thinking"], block.get("signature")) == (THOUGHT, signature), STALE)

    def _signature(self, system, tools, before):
        said = [[each for each in message["content"] if each["type"] != "thinking"] for message in before]
        prefix = [system, tools, said] if self.binds_thinking else []
        return hashlib.sha256(json.dumps([self.model, prefix], sort_keys=True).encode()).hexdigest()


def _text(content):
    return content if isinstance(content, str) else "".join(each.get("text", "") for each in content)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Anthropic(_Claude):
    model, key_variable, stream_type = "anthropic:claude-sonnet-4-5", "ANTHROPIC_API_KEY", "text/event-stream"
    thinking = {"max_tokens": 4000, "thinking": {"type": "enabled", "budget_tokens": 1024}}  # noqa: RUF012
    errors = {  # noqa: RUF012
        "rate limit": (429, "rate_limit_error", "This request would exceed your rate limit."),
        "overloaded": (529, "overloaded_error", "Overloaded"),
        "internal": (500, "api_error", "Internal server error"),
        "timeout": (504, "timeout_error", "Request timed out."),
        "bad key": (401, "authentication_error", f"Invalid API key {KEY}"),
        "too long": (400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
        "quota": (400, "invalid_request_error", "Your credit balance is too low to access the API."),
        "no model": (404, "not_found_error", "model: claude-nope"),
    }

    @property
    def options(self):
        return {"base_url": self.origin}

    def has_key(self, headers):
        return headers["x-api-key"] == KEY or headers["Authorization"] == f"Bearer {KEY}"

    def error(self, kind, retry_after=None):
        status, name, message = self.errors[kind]
        body = {"type": "error", "error": {"type": name, "message": message}}
        return Response.json(body, status, {"retry-after": retry_after} if retry_after else {})

    def refuse(self, reason):
        error = {"type": "invalid_request_error", "message": reason}
        return Response.json({"type": "error", "error": error}, 400)

    def error_event(self, kind):
        return b"event: error\ndata: %s\n\n" % self.error(kind).body

    def read(self, request):
        assert request.path == "/v1/messages"
        body = request.json()
        thinking = body.get("thinking") or {}
        require(body["max_tokens"] > thinking.get("budget_tokens", 0), "`max_tokens` must exceed the budget")
        return self._read(
            body,
            body.get("stream", False),
            _text(body.get("system", "")),
            {each["name"]: each["input_schema"] for each in body.get("tools", [])},
            [{**each, "content": _blocks(each["content"])} for each in body["messages"]],
            forced=body.get("tool_choice", {}).get("type") in ("any", "tool"),
            thinks=bool(thinking),
        )

    def whole(self, prompt, text, calls):
        content = [{"type": "thinking", "thinking": THOUGHT, "signature": prompt.signature}]
        content += [{"type": "text", "text": text}] if text else []
        content += [{"type": "tool_use", "id": f"toolu_{id}", "name": n, "input": a} for id, n, a in calls]
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": prompt.body["model"]}
        usage = {"input_tokens": 10, "output_tokens": 5}
        return {
            **head,
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": usage,
        }

    def events(self, prompt, text, calls):
        def event(name, **fields):
            return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()

        message = self.whole(prompt, text, calls)
        yield event("message_start", message={**message, "content": [], "stop_reason": None})
        yield event("ping")
        for index, block in enumerate(message["content"]):
            name, kind, key, whole = {
                "thinking": ("thinking", "thinking_delta", "thinking", THOUGHT),
                "text": ("text", "text_delta", "text", text),
                "tool_use": ("input", "input_json_delta", "partial_json", json.dumps(block.get("input"))),
            }[block["type"]]
            empty = {name: {} if name == "input" else "", **({"signature": ""} if index == 0 else {})}
            yield event("content_block_start", index=index, content_block=block | empty)
            deltas = [{"type": kind, key: piece} for piece in pieces(whole)]
            deltas += [{"type": "signature_delta", "signature": prompt.signature}] if index == 0 else []
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        yield event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
        yield event("message_stop")


class Bedrock(_Claude):
    model = "bedrock_converse:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    stream_type = "application/vnd.amazon.eventstream"
    thinking = {  # noqa: RUF012
        "max_tokens": 8000,
        "additional_model_request_fields": {"thinking": {"type": "enabled", "budget_tokens": 5000}},
    }
    errors = {  # noqa: RUF012
        "rate limit": (429, "ThrottlingException", "Too many requests, please wait before trying again."),
        "overloaded": (503, "ServiceUnavailableException", "Bedrock is unable to process your request."),
        "internal": (500, "InternalServerException", "The server encountered an error."),
        "timeout": (408, "ModelTimeoutException", "Model has timed out in processing the request."),
        "model failed": (424, "ModelStreamErrorException", "The system encountered an unexpected error."),
        "bad key": (403, "AccessDeniedException", f"Authentication failed for {KEY}"),
        "too long": (400, "ValidationException", "Input is too long for requested model."),
        "quota": (429, "ThrottlingException", "Too many tokens per day, please wait before trying again."),
        "no model": (404, "ResourceNotFoundException", "This model version has reached the end of its life."),
    }
    most_tokens = 64000

    @property
    def options(self):
        return {}

    @property
    def environment(self):
        """The role signs its calls, so what the secret shows here is where they go."""
        return {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.origin}

    def has_key(self, headers):
        return "/bedrock/aws4_request" in headers["Authorization"]

    def error(self, kind, retry_after=None):
        status, name, message = self.errors[kind]
        waiting = {"Retry-After": retry_after} if retry_after else {}
        return Response.json({"message": message}, status, {"x-amzn-ErrorType": name, **waiting})

    def refuse(self, reason):
        return Response.json({"message": reason}, 400, {"x-amzn-ErrorType": "ValidationException"})

    def error_event(self, kind):
        _, name, message = self.errors[kind]
        return _frame("exception", name[0].lower() + name[1:], {"message": message})

    def read(self, request):
        _, _, model, operation = request.path.split("/")
        assert unquote(model) == self.model.partition(":")[2]
        body = request.json()
        config, roles = body.get("toolConfig", {}), [each["role"] for each in body["messages"]]
        messages = [
            {**each, "content": [*map(_as_messages_api, each["content"])]} for each in body["messages"]
        ]
        used = any(block["type"] == "tool_use" for each in messages for block in each["content"])
        require(config or not used, "The toolConfig field must be defined when using toolUse blocks.")
        require(all(map(str.__ne__, roles, roles[1:])), "A conversation must alternate between the roles.")
        thinking = body.get("additionalModelRequestFields", {}).get("thinking", {})
        limit = body.get("inferenceConfig", {}).get("maxTokens", self.most_tokens)
        require(limit > thinking.get("budget_tokens", 0), "`max_tokens` must exceed `thinking.budget_tokens`")
        require(limit <= self.most_tokens, "The maximum tokens you requested exceeds the model limit.")
        specs = [each["toolSpec"] for each in config.get("tools", [])]
        return self._read(
            body,
            operation == "converse-stream",
            _text(body.get("system", [])),
            {each["name"]: each["inputSchema"]["json"] for each in specs},
            messages,
            forced=bool(config.get("toolChoice", {}).keys() & {"any", "tool"}),
            thinks=bool(thinking),
        )

    def whole(self, prompt, text, calls):
        content = [{"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": prompt.signature}}}]
        content += [{"text": text}] if text else []
        content += [{"toolUse": {"toolUseId": f"tooluse_{id}", "name": n, "input": a}} for id, n, a in calls]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15},
            "metrics": {"latencyMs": 1},
        }

    def events(self, prompt, text, calls):
        whole = self.whole(prompt, text, calls)
        yield _frame("event", "messageStart", {"role": "assistant"})
        for index, block in enumerate(whole["output"]["message"]["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                yield _frame("event", "contentBlockStart", {**place, "start": start})
                deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(use["input"]))]
            elif "text" in block:
                deltas = [{"text": piece} for piece in pieces(text)]
            else:
                deltas = [{"reasoningContent": {"text": piece}} for piece in pieces(THOUGHT)]
                deltas.append({"reasoningContent": {"signature": prompt.signature}})
            for delta in deltas:
                yield _frame("event", "contentBlockDelta", {**place, "delta": delta})
            yield _frame("event", "contentBlockStop", place)
        yield _frame("event", "messageStop", {"stopReason": whole["stopReason"]})
        yield _frame("event", "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]})


def _as_messages_api(block):
    [(kind, value)] = block.items()
    match kind:
        case "toolUse":
            return {
                "type": "tool_use",
                "id": value["toolUseId"],
                "name": value["name"],
                "input": value["input"],
            }
        case "toolResult":
            return {"type": "tool_result", "tool_use_id": value["toolUseId"], "content": value["content"]}
        case "document":
            require(re.fullmatch(r"[A-Za-z0-9 ()\[\]-]+", value["name"]), "The document's name is not valid.")
        case "reasoningContent":
            said = value["reasoningText"]
            return {"type": "thinking", "thinking": said["text"], "signature": said.get("signature")}
    return {"type": kind, kind: value}


def _frame(kind, name, payload):
    """One message of AWS's event stream: lengths, string headers and the payload, with two checksums."""
    named = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in named.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))
