from threadkeep.jobs import queue
from threadkeep.storage.database import Statement

TWO = Statement("SELECT 'greet:' || name, name, NULL, '{}'::jsonb FROM unnest(ARRAY['ana', 'bo']) name")


def test_enqueueing_twice_adds_each_job_once(db):
    first, again = db.batch(queue.enqueue("greet", TWO), queue.enqueue("greet", TWO))
    assert (first, again) == ([{"job_id": "greet:ana"}, {"job_id": "greet:bo"}], [])
    job = queue.claim(db, "greet:bo")
    assert (job.kind, job.owner, job.attempt) == ("greet", "bo", 1)


def test_a_job_cannot_be_claimed_before_its_time(db):
    db.batch(
        queue.enqueue_timers("greet", Statement(f"SELECT *, now() + interval '1 hour' FROM ({TWO.sql}) two"))
    )
    assert queue.claim(db, "greet:ana") is None
    assert 3000 < queue.due_in(db, "greet:ana") <= 3600


def test_a_released_job_has_not_used_an_attempt(db):
    db.batch(queue.enqueue("greet", TWO))
    job = queue.claim(db, "greet:ana")
    assert queue.claim(db, "greet:ana") is None
    db.batch(job.release())
    assert queue.claim(db, "greet:ana").attempt == 1
