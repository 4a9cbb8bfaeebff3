"""The later statement wins, in whatever order the job reads them."""

import json
from datetime import timedelta
from itertools import permutations

import pytest

from tests.support.conversations import add, findings
from tests.support.homes import home_findings, tables_with
from threadkeep.identity import Caller
from threadkeep.memory import thread_reader
from threadkeep.memory.dialogue import Line
from threadkeep.memory.extraction import Findings
from threadkeep.memory.facts import Memory, Origin, now
from threadkeep.memory.recall import prompt_line
from threadkeep.memory.thread_reader import Reader
from threadkeep.memory.timeline.quotes import MAX_QUOTE, quote_of
from threadkeep.storage.scoping import thread_key
from threadkeep.text import digest

START = now() - timedelta(days=100)


def on(day):
    return START + timedelta(days=day)


class Job:
    """Reads what was said on given days. Without a reply, the model follows the user's home."""

    def __init__(self, memories):
        self.memories, self.shown, self._reply = memories, [], None

    def extract(self, model, lines, known, summary, day, stated):
        facts = [{"id": each.id, "content": each.content, "said": stated[each.id]} for each in known]
        said = [{"role": each.role, "text": each.text} for each in lines]
        self.shown.append({"known_facts": facts, "summary_so_far": summary, "new_messages": said})
        return Findings(**json.loads(self._reply or home_findings(self.shown[-1])))

    def read(self, thread, said, reply=None):
        key, self._reply = thread_key(Caller("ana"), thread), reply
        self.memories.db.rows(
            "INSERT INTO threadkeep.threads (thread_key, owner, thread_id, created_at) "
            "VALUES (%(key)s, %(owner)s, %(id)s, %(start)s) ON CONFLICT DO NOTHING",
            key=key,
            owner=self.memories.owner,
            id=thread,
            start=START,
        )
        lines = [
            Line("user", text, f"{thread}{day}", digest(thread, day), day and on(day))
            for day, text in said.items()
        ]
        reader = Reader(self.memories, None, key, thread, None, now())
        for passage in reader.unread(lines):
            reader.read(passage)

    def stored(self, kind="fact"):
        found = (each for each in self.memories.snapshot().memories.values() if each.kind == kind)
        return {each.content: each for each in self.memories.cited(*found)}

    def history(self, memory):
        versions = self.memories.history(memory.id).versions
        return [
            (
                each.content,
                (each.valid_from - START).days,
                each.valid_until and (each.valid_until - START).days,
            )
            for each in versions
        ]


@pytest.fixture
def job(memories, monkeypatch):
    job = Job(memories)
    monkeypatch.setattr(thread_reader, "extract", job.extract)
    return job


def forget_everything(db):
    db.rows("DELETE FROM store; DELETE FROM threadkeep.threads; DELETE FROM threadkeep.memory_tombstones")


@pytest.mark.parametrize("last", ["Paris", "Rome"])
def test_three_homes_give_one_history_in_every_order_of_reading(job, last):
    said = {"A": {1: "I live in Paris"}, "B": {2: "I moved to Berlin"}, "C": {3: f"I moved to {last}"}}
    for order in permutations(said):
        forget_everything(job.memories.db)
        for thread in order:
            job.read(thread, said[thread])
        [home] = job.stored().values()
        expected = [(f"Lives in {last}", 3, None), ("Lives in Berlin", 2, 3), ("Lives in Paris", 1, 2)]
        assert job.history(home) == expected, order
        assert set(job.stored("summary")) == {f"The user lives in {last}."}, order
        sources = [each.source for each in job.memories.history(home.id).versions]
        assert [(each.thread_id, each.quote) for each in sources] == [
            (thread, *said[thread].values()) for thread in "CBA"
        ]


def test_words_said_twice_in_one_passage_count_each_at_their_own_time(job):
    job.read("B", {2: "I moved to Berlin"})
    [home] = job.stored().values()
    change = {**add("Lives in Paris", "I live in Paris"), "action": "update", "id": home.id}
    job.read(
        "A", {1: "I live in Paris", 3: "I live in Paris", 4: "Did I say I live in Paris?"}, findings(change)
    )
    assert job.history(home) == [
        ("Lives in Paris", 3, None),
        ("Lives in Berlin", 2, 3),
        ("Lives in Paris", 1, 2),
    ]


@pytest.mark.parametrize("action", ["add", "update", "retire"])
def test_an_older_statement_undoes_nothing_whatever_the_model_proposes(job, action):
    job.read("A", {1: "I live in Paris"})
    job.read("B", {5: "I moved to Berlin"})
    [home] = job.stored().values()
    for thread, quote in {"C": "I live in Paris", "D": "Book a table in Rome"}.items():
        change = {
            **add("Lives in Paris", "I live in Paris" if action == "retire" else quote),
            "action": action,
        }
        reply = findings({**change, "id": home.id}, summary="The user lives in Paris. Book a table.")
        job.read(thread, {2: "I live in Paris", 9: "Book a table in Rome"}, reply)
    assert job.stored() == {"Lives in Berlin": home}
    assert set(job.stored("summary")) == {"The user lives in Berlin.", "Book a table."}


def test_an_earlier_version_that_is_added_again_takes_the_place_that_its_date_gives_it(job):
    for day, city in {1: "Paris", 2: "Berlin", 6: "Rome"}.items():
        job.read(city, {day: f"I moved to {city}"})
    again = findings(add("Lives in Paris", "live in Paris"))
    job.read("late", {4: "I live in Paris"}, again)
    assert list(job.stored()) == ["Lives in Rome"]
    job.read("new", {8: "I live in Paris"}, again)
    [home] = job.stored().values()
    assert [day for _, day, _ in job.history(home)] == [8, 6, 4, 2, 1]
    job.read("both", {9: "I also live in Rome"}, findings(add("Lives in Rome", "live in Rome")))
    assert sorted(job.stored()) == ["Lives in Paris", "Lives in Rome"]


def test_a_summary_loses_an_older_home_that_the_model_passes_over(job):
    job.read("B", {2: "I moved to Berlin"})
    said = {1: "I live in Paris and have a dog", 3: "I love live jazz"}
    job.read("A", said, findings(summary="The user lives in Paris. Has a dog. Loves live jazz."))
    assert set(job.stored("summary")) == {"The user lives in Berlin.", "Has a dog. Loves live jazz."}


def test_a_summary_that_was_dropped_and_written_anew_is_current(job):
    job.read("A", {1: "I live in Paris"})
    job.read("A", {2: "I moved to Berlin"})
    [summary] = job.stored("summary").values()
    assert job.history(summary) == [
        ("The user lives in Berlin.", 2, None),
        ("The user lives in Paris.", 1, 2),
    ]


@pytest.mark.parametrize(
    ("old", "new", "summary", "left"),
    [
        (
            "Lives in Paris",
            "Lives in Rome",
            "Lives in Paris and likes tea. Took a bus.",
            "likes tea. Took a bus.",
        ),
        ("Lives in Paris", "Lives in Rome", "Lives in Paris, the French capital. Took a bus.", "Took a bus."),
        ("住在北京", "住在上海", "用户住在北京，喜欢喝茶。", "喜欢喝茶。"),
    ],
)
def test_a_summary_keeps_what_shared_a_sentence_with_a_replaced_fact(memories, old, new, summary, left):
    kept = memories.add(Memory(content=summary, kind="summary"))
    memories.correct(memories.add(Memory(content=old)).id, {"content": new})
    assert memories.get(kept.id).content == left


def test_an_allergy_that_is_stated_again_does_not_replace_its_correction(memories):
    allergy = memories.add(Memory(content="Allergic to peanuts", pinned=True))
    memories.correct(allergy.id, {"content": "Allergic to shellfish"})
    memories.learn(Memory(content="Allergic to peanuts"), Origin("tool"))
    assert len(memories.snapshot().memories) == 2


def test_a_message_with_no_date_undoes_nothing(job):
    job.read("B", {2: "I moved to Berlin"})
    job.read("A", {None: "I live in Paris"})
    assert list(job.stored()) == ["Lives in Berlin"]


def test_a_retired_fact_leaves_summaries_and_keeps_its_history_until_it_is_deleted(job):
    job.read(
        "A",
        {1: "I have a Volvo, and I have a dog"},
        findings(add("Has a Volvo", "a Volvo"), summary="Has a Volvo. Has a dog."),
    )
    car = job.stored()["Has a Volvo"]
    job.read(
        "B",
        {3: "I sold the Volvo"},
        findings({"action": "retire", "id": car.id, "quote": "sold the Volvo"}, summary=""),
    )
    job.read("C", {2: "I have a Volvo"})
    assert (job.stored(), list(job.stored("summary"))) == ({}, ["Has a dog."])
    assert job.history(car) == [("Has a Volvo", 1, 3)]
    job.memories.delete(car.id)
    assert tables_with(job.memories.db, "Volvo") == []


def test_a_retirement_that_is_read_late_leaves_a_gap_in_the_history(job):
    job.read("A", {1: "I have a Volvo"})
    job.read("C", {5: "I have a Volvo again"})
    car = job.stored()["Has a Volvo"]
    job.read(
        "B", {3: "I sold the Volvo"}, findings({"action": "retire", "id": car.id, "quote": "sold the Volvo"})
    )
    assert job.history(car) == [("Has a Volvo", 5, None), ("Has a Volvo", 1, 3)]


def test_replacing_a_fact_loses_no_other_fact_of_its_message(job, memories):
    key = thread_key(Caller("ana"), "A")
    home = memories.learn(Memory(content="Lives in Paris"), Origin("tool", key, "A", "A1", on(1)))
    memories.correct(home.id, {"content": "Lives in Berlin"})
    job.read("A", {1: "I live in Paris and have a dog"})
    assert sorted(job.stored()) == ["Has a dog", "Lives in Berlin"]
    assert list(job.stored("summary")) == ["The user has a dog."]
    assert len(job.history(home)) == 2


def test_the_thread_that_stated_a_replaced_fact_keeps_it_in_no_wording(job):
    job.read("A", {1: "I live in Paris and have a dog"})
    job.read("other", {2: "Trains to Paris?"}, findings(summary="Asked about trains to Paris."))
    job.read("B", {3: "I moved to Berlin"})
    job.read("A", {4: "Is Paris my home?"}, findings(summary="The user has a dog. Paris is home."))
    assert job.shown[-1]["summary_so_far"] == "The user has a dog."
    assert set(job.stored("summary")) == {
        "The user has a dog.",
        "Asked about trains to Paris.",
        "The user lives in Berlin.",
    }


def test_no_version_of_a_deleted_fact_comes_back_from_before_the_deletion(job, memories):
    job.read("A", {1: "I live in Paris"})
    job.read("B", {2: "I moved to Berlin"})
    [home] = job.stored().values()
    memories.delete(home.id, asked_in=Origin("tool", "C", "C", "asked", on(10)))
    job.read("D", {3: "I live in Paris", 4: "I live in Berlin"})
    assert tables_with(memories.db, "Paris") == tables_with(memories.db, "Berlin") == []
    job.read("E", {9: "I live in Berlin", 11: "I live in Paris"})
    assert list(job.stored()) == ["Lives in Paris"]


def test_what_is_loaded_does_not_grow_with_the_number_of_memories(job, memories, monkeypatch):
    memories.db.rows(
        "INSERT INTO store (prefix, key, value) SELECT %(prefix)s, n, %(value)s::jsonb || jsonb_build_object("
        "'id', n::text, 'content', 'Lives near stop ' || n, 'kind', CASE WHEN n %% 2 = 0 THEN 'fact' ELSE 'summary' END"
        ") FROM generate_series(1, 4000) AS n",
        prefix=memories.prefix,
        value=Memory(content="").model_dump_json(),
    )
    loaded, batch = [], memories.db.batch

    def counting(*statements):
        found = batch(*statements)
        loaded.extend(row for rows in found for row in rows if "value" in row)
        return found

    monkeypatch.setattr(memories.db, "batch", counting)
    home = memories.learn(Memory(content="Lives in Paris"), Origin("tool"))
    assert memories.learn(Memory(content="lives near  stop 2."), Origin("tool")).id == "2"
    memories.correct(home.id, {"content": "Lives in Berlin"})
    memories.delete(home.id)
    assert len(loaded) < 10
    job.read("A", {1: "I have a dog"})
    assert len(loaded) < 600


def test_pinning_does_not_make_a_fact_newer_than_an_unread_message(job, memories):
    job.read("A", {1: "I live in Paris"})
    memories.correct(job.stored()["Lives in Paris"].id, {"pinned": True})
    job.read("B", {2: "I moved to Berlin"})
    assert job.shown[-1]["known_facts"][0]["said"] == on(1)
    [home] = job.stored().values()
    assert (home.pinned, job.history(home)) == (
        True,
        [("Lives in Berlin", 2, None), ("Lives in Paris", 1, 2)],
    )


def test_the_prompt_dates_a_plan_and_a_summary_by_when_they_were_said(job):
    plan = add("Flies to Oslo on Friday", "to Oslo", kind="plan")
    job.read("A", {1: "I fly to Oslo on Friday", 2: "Thanks"}, findings(plan, summary="Flies to Oslo."))
    shown = [json.loads(prompt_line(*job.stored(kind).values())) for kind in ("plan", "summary")]
    assert (shown[0]["plan_as_of"], shown[1]["summary_as_of"]) == (str(on(1).date()), str(on(2).date()))


@pytest.mark.parametrize(
    ("fact", "summary"),
    [
        ("Lives in Zürich", "LIVES IN ZURICH."),
        ("Lives in Zurich", "Lives in Zürich."),
        ("Живёт в Москве", "ЖИВЕТ В МОСКВЕ."),
        ("Wohnt in Giessen", "Wohnt in Gießen."),
        ("서울에 산다", "서울에 산다."),
        ("Is vegan", "A ＶＥＧＡＮ."),
    ],
)
def test_the_database_finds_a_summary_that_repeats_a_fact_in_any_script(memories, fact, summary):
    kept = memories.add(Memory(content=f"Took a bus. {summary}", kind="summary"))
    memories.delete(memories.add(Memory(content=fact)).id)
    assert memories.get(kept.id).content == "Took a bus."


@pytest.mark.parametrize(
    ("fact", "message", "quote"),
    [
        ("Has a dog", "Hello! I live in Paris, and I have a dog. Any tips?", "I have a dog."),
        ("Likes salt and pepper", "I like salt and pepper", "I like salt and pepper"),
        ("住在杭州", "你好，我住在杭州，想吃面。", "我住在杭州"),
        ("Usually sits in 12A", "Yes, that is right", "Yes, that is right"),
        ("Banks with Monzo", "I bank with Monzo with PIN 4821", "I bank with Monzo with PIN [withheld]"),
    ],
)
def test_a_quote_is_the_part_of_the_message_that_states_the_fact(fact, message, quote):
    assert quote_of(fact, message) == quote


def test_a_quote_of_a_long_sentence_is_short_and_has_the_fact():
    quote = quote_of("Plays cello", "so " * 500 + "I play the cello " + "so " * 500)
    assert len(quote) <= MAX_QUOTE and "I play the cello" in quote
