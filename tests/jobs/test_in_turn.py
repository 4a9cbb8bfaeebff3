"""With a cap, a user's mails go one at a time, and none is left behind."""

import threading
from dataclasses import replace

import pytest

from tests.handlers.probes.probe_graphs import signatures
from tests.support.clock import skip
from tests.support.waiting import in_background
from threadkeep.worker import dispatch


class Post:
    """Holds the first mail."""

    def __init__(self, app):
        self.sent, self.holding, self.go_on = [], threading.Event(), threading.Event()
        app.engine.backend = replace(app.engine.backend, mailer=self.send)

    def send(self, mail):
        if not self.holding.is_set():
            self.holding.set()
            self.go_on.wait(60)
        self.sent.append(mail["To"].partition("@")[0])


@pytest.fixture
def flooded(serve):
    def make(cap):
        mail = {"mail_from": "agent@example.com", "public_url": "http://127.0.0.1"}
        app = serve({"g": signatures}, active_runs_per_user=cap, **mail)
        post = Post(app)
        for thread, count in (("a", "1"), ("b", "1"), ("c", "3")):
            app.client("noisy", email="noisy@example.com").ask(count, thread)
        first, *rest = app.wakes.take_due()
        sending = in_background(dispatch.handle, app.engine, first)
        assert post.holding.wait(60)
        for wake in rest:
            dispatch.handle(app.engine, wake)
        return app, post, lambda: (post.go_on.set(), sending.result())

    return make


def test_another_users_mail_goes_while_the_flood_waits(flooded):
    app, post, finish = flooded(cap=2)
    app.client("quiet", email="quiet@example.com").ask("1")
    app.work()
    assert post.sent == ["quiet"]
    finish()
    app.work()
    assert post.sent == ["quiet"] + ["noisy"] * 5


def test_a_deleted_mail_passes_its_turn_on(flooded):
    app, post, finish = flooded(cap=2)
    finish()
    app.client("noisy").delete("/threads/b")
    app.work()
    assert len(post.sent) == 4


def test_a_mail_whose_worker_has_stalled_soon_holds_up_no_other(flooded):
    app, post, finish = flooded(cap=2)
    skip(app, 11)
    app.work()
    assert len(post.sent) == 4
    finish()


def test_without_a_cap_mails_do_not_wait_for_each_other(flooded):
    _, post, finish = flooded(cap=0)
    assert len(post.sent) == 4
    finish()


def test_spare_wake_ups_send_each_waiting_mail_one_wake_up_at_most(flooded):
    app, post, finish = flooded(cap=2)
    finish()
    [woken] = app.wakes.take_due()
    for _ in range(20):
        dispatch.handle(app.engine, {**woken, "job": "mail:gone"})
    others = app.wakes.take_due()
    assert len(others) == 3
    for wake in (woken, *others):
        dispatch.handle(app.engine, wake)
    assert (len(post.sent), app.wakes.take_due()) == (5, [])
