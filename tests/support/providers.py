"""Makes the scripted model as particular as a real provider, by that provider's documentation.

    model.provider = Gemini()        # or DeepSeek(), OpenAI()

Each adds to a reply what the provider adds, and answers 400 to what it refuses.
"""

import uuid


class Lenient:
    """The default: adds nothing and refuses nothing."""

    def refusal(self, request):
        return None

    def dress(self, message):
        """Adds the provider's own fields to a reply."""

    def deltas(self, message):
        yield {"role": "assistant", "content": None if message["content"] is None else ""}
        for name in ("reasoning_content", "content"):
            for piece in pieces(message.get(name) or ""):
                yield {name: piece}
        for index, tool_call in enumerate(message.get("tool_calls", [])):
            function = tool_call["function"]
            yield {"tool_calls": [{**tool_call, "index": index, "function": {**function, "arguments": ""}}]}
            for piece in pieces(function["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


class OneIndex(Lenient):
    """Streams each call whole, and all under one index."""

    def __init__(self, index=0):
        self._index = {} if index is None else {"index": index}

    def deltas(self, message):
        yield {"role": "assistant", "content": message["content"]}
        for tool_call in message.get("tool_calls", []):
            yield {"tool_calls": [{**tool_call, **self._index}]}


class NamesAgain(Lenient):
    """Ends each streamed call with a piece that repeats its id and name. `index` puts all under one."""

    def __init__(self, index=None):
        self._index = index

    def deltas(self, message):
        yield {"role": "assistant", "content": message["content"]}
        for place, tool_call in enumerate(message.get("tool_calls", [])):
            index, function = place if self._index is None else self._index, tool_call["function"]
            head = {**tool_call, "index": index, "function": {**function, "arguments": ""}}
            yield {"tool_calls": [head]}
            yield {"tool_calls": [{"index": index, "function": {"arguments": function["arguments"]}}]}
            yield {"tool_calls": [head]}


class Gemini(OneIndex):
    """Signs the first call of each reply, and checks the signatures of the current turn."""

    def __init__(self):
        super().__init__(index=None)
        self._given = []

    def dress(self, message):
        for tool_call in message.get("tool_calls", [])[:1]:
            tool_call["extra_content"] = {"google": {"thought_signature": uuid.uuid4().hex}}
            self._given.append(tool_call["extra_content"])

    def refusal(self, request):
        for message in current_turn(request.messages):
            signatures = [each.get("extra_content") for each in message.get("tool_calls") or []]
            if signatures and (signatures[0] not in self._given or any(signatures[1:])):
                return "Function call is missing a thought_signature in functionCall parts."
        return None


class DeepSeek(Lenient):
    """In thinking mode. With tools, every earlier reply must have its reasoning."""

    def __init__(self, reasoning="Let me ponder."):
        self._reasoning, self._given = reasoning, []

    def dress(self, message):
        message["reasoning_content"] = f"{self._reasoning} {uuid.uuid4().hex}"
        self._given.append(message["reasoning_content"])

    def refusal(self, request):
        if request.get("response_format", {}).get("type") == "json_schema":
            return "This response_format type is unavailable now"
        if "response_format" in request and "json" not in request.text.lower():
            return "Prompt must contain the word 'json' to use 'response_format' of type 'json_object'."
        for message in request.messages if request.get("tools") else []:
            allowed = self._given if message.get("tool_calls") else [*self._given, ""]
            if message["role"] == "assistant" and message.get("reasoning_content") not in allowed:
                return "The `reasoning_content` in the thinking mode must be passed back to the API."
        return None


class OpenAI(Lenient):
    """Chat Completions for a reasoning model. `responses_api` has the other API."""

    def refusal(self, request):
        if request.api == "responses":
            return None
        if "max_tokens" in request:
            return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        reasons = request["model"].startswith("gpt-6") and request.get("reasoning_effort") != "none"
        if reasons and request.get("tools"):
            return "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        return None


class LlamaCpp(Lenient):
    """Compiles each tool's schema to a grammar. The refusal is that of build 9222."""

    def refusal(self, request):
        for pattern in _patterns(request.get("tools")):
            if not (pattern.startswith("^") and pattern.endswith("$")):
                return "JSON schema conversion failed: Pattern must start with '^' and end with '$'"
        return None


def _patterns(schema):
    if isinstance(schema, dict) and isinstance(schema.get("pattern"), str):
        yield schema["pattern"]
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else []:
        yield from _patterns(part)


def current_turn(messages):
    asked = max((place for place, each in enumerate(messages) if each.get("role") == "user"), default=0)
    return messages[asked:]


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]
