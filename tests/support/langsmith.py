"""A stand-in for LangSmith that takes traces. `server.roots()` lists the root runs that have ended."""

import json
import time
from email import message_from_bytes

from tests.support.loopback import LoopbackServer, Response


class LangSmith(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.runs = {}
        # Set it to a `Hold`, and traces are taken only on its release.
        self.hold = None
        # A client asks for `/info` before it sends its first trace.
        self.info_seconds = 0

    @property
    def env(self):
        return {
            "LANGSMITH_TRACING_V2": "true",
            "LANGSMITH_ENDPOINT": self.url,
            "LANGSMITH_API_KEY": "none",
            "LANGSMITH_PROJECT": "usual",
        }

    def handle(self, request):
        if request.path == "/info":
            time.sleep(self.info_seconds)
            return Response.json({})
        assert request.path == "/runs/multipart"
        if self.hold:
            self.park(self.hold)
        form = message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body
        )
        for part in form.get_payload():
            _, run_id, *field = part.get_param("name", header="Content-Disposition").split(".")
            value = json.loads(part.get_payload(decode=True))
            given = {field[0]: value} if field else value
            self.runs.setdefault(run_id, {}).update({name: each for name, each in given.items() if each})
        return Response.json({}, 202)

    def roots(self):
        return [
            each for each in list(self.runs.values()) if "end_time" in each and "parent_run_id" not in each
        ]
