"""What changing a memory takes for a user who has many: python -m tests.benchmarks.editing"""

import tempfile
import time
from contextlib import closing
from statistics import median
from unittest.mock import patch

from tests.benchmarks.large_user import english, store_memories
from tests.support.conversations import add
from threadkeep.identity import Caller
from threadkeep.local.postgres import running_postgres
from threadkeep.memory import thread_reader
from threadkeep.memory.dialogue import Line
from threadkeep.memory.editing import Memories
from threadkeep.memory.extraction import Findings
from threadkeep.memory.facts import Memory, Origin, now
from threadkeep.settings import Settings
from threadkeep.storage.schema import migrate, open_database
from threadkeep.text import digest

CALLS = 9
_THREAD = "INSERT INTO threadkeep.threads (thread_key, owner, thread_id) VALUES (%(name)s, '', %(name)s)"
_AS_SUMMARIES = """UPDATE store SET value = value || '{"kind": "summary"}' WHERE prefix = %(prefix)s"""


def milliseconds(call):
    times = []
    for number in range(CALLS):
        began = time.perf_counter()
        call(number)
        times.append(time.perf_counter() - began)
    return f"{median(times) * 1000:.0f} ms"


def keeps_the_message(model, lines, *_):
    return Findings(summary=lines[0].text, changes=[add(lines[0].text, lines[0].text)])


def measure(db, settings, facts, summaries):
    name = f"{facts:,} facts, {summaries:,} summaries"
    memories, homes = Memories(db, settings, Caller(name).owner), []
    store_memories(db, name, [english(60) for _ in range(summaries)])
    db.rows(_AS_SUMMARIES, prefix=memories.prefix)
    store_memories(db, name, [english(8) for _ in range(facts)])
    db.rows(_THREAD, name=name)
    db.rows("VACUUM ANALYZE")
    reader = thread_reader.Reader(memories, None, name, name, now(), now())

    def remember(number):
        origin = Origin("tool", name, name, str(number), now())
        homes.append(memories.learn(Memory(content=f"Lives in town{number}"), origin).id)

    def read(number):
        [passage] = reader.unread([Line("user", english(8), None, digest(name, number), now())])
        reader.read(passage)

    def replace(number):
        memories.correct(homes[number], {"content": f"Lives in city{number}"})

    calls = (remember, read, replace, lambda number: memories.delete(homes[number]))
    print(" | ".join([name, *map(milliseconds, calls)]), flush=True)


def main():
    with (
        tempfile.TemporaryDirectory(prefix="threadkeep-editing-") as folder,
        running_postgres(folder, durable=False) as postgres,
        patch.object(thread_reader, "extract", keeps_the_message),
    ):
        settings = Settings(database_url=postgres.url)
        migrate(settings)
        print("One user has | Remembering | A passage, without its model | Replacing | Deleting")
        with closing(open_database(settings)) as db:
            for facts, summaries in ((0, 0), (50_000, 0), (45_000, 5_000)):
                measure(db, settings, facts, summaries)


if __name__ == "__main__":
    main()
