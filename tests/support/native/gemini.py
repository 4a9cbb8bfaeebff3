"""The Gemini API's `generateContent`, as Gemini 3 serves it."""

import base64
import json

from tests.support.loopback import Response
from tests.support.native.base import KEY, Prompt, Provider, require
from tests.support.providers import pieces

# Not text, and different in the two alphabets of base64.
SIGNATURE = b"\x00\xfb\xff\xfe signed"
_SCHEMA_FIELDS = {
    *("type", "format", "title", "description", "nullable", "enum", "items", "maxItems", "minItems"),
    *("properties", "required", "minProperties", "maxProperties", "minimum", "maximum", "minLength"),
    *("maxLength", "pattern", "example", "anyOf", "propertyOrdering", "default"),
}
_RPC = "type.googleapis.com/google.rpc."


class Gemini(Provider):
    model, key_variable, stream_type = "google_genai:gemini-3.5-flash", "GOOGLE_API_KEY", "text/event-stream"
    thinking = {"include_thoughts": True}  # noqa: RUF012
    errors = {  # noqa: RUF012
        "rate limit": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."),
        "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
        "internal": (500, "INTERNAL", "An internal error has occurred."),
        "timeout": (504, "DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
        "bad key": (400, "INVALID_ARGUMENT", f"API key not valid: {KEY}"),
        "too long": (400, "INVALID_ARGUMENT", "The input exceeds the maximum number of tokens allowed."),
        "quota": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."),
        "no model": (404, "NOT_FOUND", "models/gemini-nope is not found for API version v1beta."),
    }

    @property
    def options(self):
        return {"base_url": self.origin}

    def has_key(self, headers):
        return headers["x-goog-api-key"] == KEY

    def error(self, kind, retry_after=None):
        status, name, message = self.errors[kind]
        details = [{"@type": _RPC + "RetryInfo", "retryDelay": f"{retry_after}s"}] if retry_after else []
        if status == 429:
            quota = f"GenerateRequestsPer{'Day' if kind == 'quota' else 'Minute'}PerProjectPerModel"
            details.insert(0, {"@type": _RPC + "QuotaFailure", "violations": [{"quotaId": quota}]})
        error = {"code": status, "message": message, "status": name, "details": details}
        return Response.json({"error": error}, status)

    def refuse(self, reason):
        return Response.json({"error": {"code": 400, "message": reason, "status": "INVALID_ARGUMENT"}}, 400)

    def error_event(self, kind):
        return json.dumps(json.loads(self.error(kind).body), indent=2).encode() + b"\n"

    def read(self, request):
        model, _, operation = request.path.removeprefix("/v1beta/models/").partition(":")
        assert model == self.model.partition(":")[2]
        body = request.json()
        declared = [each for tool in body.get("tools", []) for each in tool["functionDeclarations"]]
        for each in declared:
            _check_schema(each.get("parameters") or {})
        system = "".join(each["text"] for each in body.get("systemInstruction", {}).get("parts", []))
        streamed, names = operation == "streamGenerateContent", [each["name"] for each in declared]
        prompt, waiting, unsigned, role = Prompt(body, streamed, system, tool_names=names), [], False, None
        for content in body["contents"]:
            parts = content.get("parts")
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            require(parts, "contents.parts must not be empty.")
            results = [each["functionResponse"] for each in parts if "functionResponse" in each]
            matched = sorted(each["name"] for each in results) == waiting
            require(matched, "The number of function response parts must equal that of function call parts.")
            calls = [each for each in parts if "functionCall" in each]
            require(
                role == "user" or not calls, "A function call turn must come immediately after a user turn."
            )
            waiting, role = sorted(each["functionCall"]["name"] for each in calls), content["role"]
            for signature in filter(None, (each.get("thoughtSignature") for each in parts)):
                if signature != "skip_thought_signature_validator":
                    require(base64.urlsafe_b64decode(signature) == SIGNATURE, "Corrupted thought signature.")
                    prompt.signatures += 1
            unsigned |= bool(calls) and "thoughtSignature" not in calls[0]
            if role == "user":
                prompt.tool_results = [str(*each["response"].values()) for each in results]
                if not results:
                    prompt.last_user, unsigned = parts[-1].get("text", ""), False
        require(role == "user", "Please ensure that a request ends with a user role.")
        require(not unsigned, "Function call is missing a thought_signature in functionCall parts.")
        return prompt

    def whole(self, prompt, text, calls):
        return _reply(self._parts(prompt, [text] if text else [], calls), finishReason="STOP")

    def events(self, prompt, text, calls):
        # A streamed text ends with an empty part that holds the signature.
        *first, last = self._parts(prompt, [*pieces(text), ""] if text else [], calls)
        for reply in [*(_reply([each]) for each in first), _reply([last], finishReason="STOP")]:
            yield f"data: {json.dumps(reply)}\r\n\r\n".encode()

    def _parts(self, prompt, texts, calls):
        parts = [{"text": each} for each in texts]
        parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
        parts[-len(calls) if calls else -1]["thoughtSignature"] = base64.b64encode(SIGNATURE).decode()
        shown = "include" in json.dumps(prompt.body["generationConfig"].get("thinkingConfig", {}))
        return [{"text": "Let me think.", "thought": True}] * shown + parts


def _reply(parts, **more):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.5-flash"}


def _check_schema(schema):
    """`parameters` takes a subset of OpenAPI's schema, with each name in either spelling."""
    fields = {name.replace("_", "").lower(): value for name, value in schema.items()}
    unknown = fields.keys() - {name.lower() for name in _SCHEMA_FIELDS}
    require(not unknown, f"Invalid JSON payload received. Unknown name {unknown}: Cannot find field.")
    require(not schema or fields.keys() & {"type", "anyof"}, "schema didn't specify the schema type field")
    require(str(fields.get("type")).upper() != "ARRAY" or "items" in fields, "items: missing field.")
    inner = [*fields.get("properties", {}).values(), *fields.get("anyof", []), fields.get("items")]
    for each in filter(None, inner):
        _check_schema(each)
