import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.tokens import token
from threadkeep.http.protocol import event_stream

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_every_operation_has_a_name_and_typed_replies(app):
    document = app.client(None).get("/openapi.json").json()
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        for status, reply in operation["responses"].items():
            for media_type, content in reply.get("content", {}).items():
                # Only a graph's own output can be any JSON.
                untyped = media_type == "text/event-stream" or "run" in operation["operationId"]
                assert content.get("schema") or untyped, (operation["operationId"], status)
                if operation["operationId"] not in ("serve_mcp", "serve_a2a"):  # JSON-RPC has its own errors.
                    assert (media_type == "application/problem+json") == (int(status) >= 400)


@pytest.mark.timeout(600)
def test_generated_requests_get_only_documented_replies(serve, tmp_path, monkeypatch):
    app = serve(runs_per_minute=0, wait_seconds=2, stream_idle_seconds=0.01, worker=True)
    # As on Lambda, where the stream of an idle thread has an end.
    app.engine.deadline = time.monotonic() + 3600
    monkeypatch.setattr(event_stream, "LINGER_SECONDS", 0)
    alice = app.client()
    turn = alice.ask("Transfer 1 to B", "known")
    memory = alice.post("/memories", json={"content": "Likes tea"}).json()
    # Random ids would meet nothing but 404.
    known = {
        "thread_id": "known",
        "run_id": turn["run_id"],
        "approval_id": turn["approvals"][0]["id"],
        "memory_id": memory["id"],
        "assistant_id": "agent",
    }
    settings = [f'"path.{name}" = {json.dumps(value)}' for name, value in known.items()]
    (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *settings]))

    def generate(*options):
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{app.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {token('alice', operator=True)}"),
            *("--seed", "1", "--generation-database", "none", "--max-examples", "15", "--no-shrink"),
            *("--phases", "examples,fuzzing", "--checks", CHECKS, "--suppress-health-check", "all", *options),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-20_000:] + result.stderr

    generate("--exclude-method", "DELETE")
    generate("--include-method", "DELETE")


def test_the_docs_page_pins_every_outside_file(app):
    tags = re.findall(r"<[^>]*https://[^>]*>", app.client(None).get("/docs").text)
    assert len(tags) == 2 and all('integrity="sha384-' in tag for tag in tags)
