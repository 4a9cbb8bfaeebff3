"""What a streamed reply costs in CPU time and stored events: `python -m tests.benchmarks.streaming`."""

import argparse
import compileall
import json
import os
import tempfile
import time
from pathlib import Path

from tests.benchmarks.rig import prose
from tests.support.databases import temporary_database
from tests.support.deployment import settings_env
from tests.support.environment import confine_to_loopback
from tests.support.function import Function
from tests.support.gateway import http_event
from tests.support.model import ScriptedModel
from tests.support.providers import Lenient
from tests.support.sandbox import SOURCE_ROOT
from tests.support.sdk import says
from tests.support.tokens import JWT_SECRET, auth
from threadkeep.local.postgres import running_postgres
from threadkeep.settings import Settings
from threadkeep.storage.database import Database
from threadkeep.storage.schema import migrate

CONFIG = Path(__file__).parent / "writers" / "langgraph.json"
GRAPHS = list(json.loads(CONFIG.read_text())["graphs"])
# The tokens of a reply, and how many the model sends in a second. None is as many as it can.
REPLIES = {"fast": (20_000, None), "paced": (1_500, 150)}
# The stand-in model's tokens are this long.
TOKEN_CHARACTERS = 4
# The SDKs wait this long between two slices.
RECONNECT_SECONDS = 1

_STORED = """
SELECT count(*) AS events, sum(octet_length(data)) AS bytes FROM threadkeep.events
JOIN threadkeep.runs USING (run_id) JOIN threadkeep.threads USING (thread_key) WHERE thread_id = %(thread_id)s
"""


class Paced(Lenient):
    def __init__(self, per_second):
        self._per_second = per_second

    def deltas(self, message):
        began = time.monotonic()
        for number, delta in enumerate(super().deltas(message)):
            time.sleep(max(0, began + number / self._per_second - time.monotonic()))
            yield delta


def cpu_seconds(api):
    stats = [Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in api.sandboxes]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def streamed_text(api, graph, thread_id):
    """Follows a run from slice to slice, as the SDKs do."""
    body = {"assistant_id": graph, "input": says("Write"), "stream_mode": "messages-tuple"}
    headers, text = auth("alice"), ""
    path = f"/threads/{thread_id}/runs/stream"
    request = http_event("POST", path, json=body | {"if_not_exists": "create"}, headers=headers)
    while True:
        reply = api.invoke(request)
        assert reply["statusCode"] == 200, reply
        for frame in filter(None, reply["body"].split("\n\n")):
            fields = dict(line.split(": ", 1) for line in frame.split("\n"))
            if fields.get("event") == "messages":
                text += json.loads(fields["data"])[0]["content"]
            if "id" in fields:
                headers = {**headers, "Last-Event-ID": fields["id"]}
        if not (location := reply["headers"]["location"]).startswith("/unread/"):
            return text
        time.sleep(RECONNECT_SECONDS)
        request = http_event("GET", location, headers=headers)


def measure(api, db, model, graph, kind):
    tokens, per_second = REPLIES[kind]
    model.provider = Paced(per_second) if per_second else Lenient()
    model.script(text := prose(tokens * TOKEN_CHARACTERS))
    thread_id, before = f"{graph}-{kind}", cpu_seconds(api)
    assert streamed_text(api, graph, thread_id) == text
    api.wait_until_idle()
    seconds, stored = cpu_seconds(api) - before, db.row(_STORED, thread_id=thread_id)
    cells = graph, f"{tokens:,}", per_second or "No limit", f"{seconds:.2f} s", f"{stored['events']:,}"
    print("|", *(f"{cell} |" for cell in (*cells, f"{stored['bytes'] / 1e6:.2f} MB")), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--replies", nargs="+", choices=REPLIES, default=list(REPLIES))
    parser.add_argument("--source", type=Path, default=SOURCE_ROOT, help="Another checkout's `functions`.")
    chosen = parser.parse_args()
    confine_to_loopback()
    compileall.compile_dir(chosen.source, quiet=1)
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres(folder) as postgres,
        temporary_database(postgres) as url,
        ScriptedModel() as model,
    ):
        migrate(Settings(database_url=url))
        env = model.env | settings_env(database_url=url, jwt_secret=JWT_SECRET, config=CONFIG)
        db = Database(url)
        # One sandbox executes the run, and the other serves the later slices.
        with Function(
            "threadkeep.handlers.api.handler", env=env, task_root=chosen.source, max_sandboxes=2
        ) as api:
            api.prewarm(2)
            for sandbox in api.sandboxes:
                for graph in chosen.graphs:
                    streamed_text(sandbox, graph, f"{graph}-{sandbox.id}")
            api.wait_until_idle()
            print(
                "| Graph | Tokens | Tokens a second | CPU time | Events | Stored |\n|---|--:|--:|--:|--:|--:|"
            )
            for kind in chosen.replies:
                for graph in chosen.graphs:
                    measure(api, db, model, graph, kind)
        db.close()


if __name__ == "__main__":
    main()
