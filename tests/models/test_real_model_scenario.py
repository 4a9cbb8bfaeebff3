"""`make real-model` must tell the truth. Here its scenario meets models whose behaviour is known."""

import httpx
import pytest

from tests.real_model.scenario import SETTINGS, Broken, Scenario
from tests.support.conversations import keeps_what_users_say
from tests.support.model import http_error


@pytest.fixture
def scenario(deploy):
    return Scenario(deploy(forked=True, **SETTINGS))


def test_a_good_model_reaches_every_stage(scenario, model, payments):
    model.rule = keeps_what_users_say
    assert (scenario.run(), payments.paid) == ([], [("Alice", "300")])


def test_a_model_that_only_chats_is_said_to_have_missed_the_rest(scenario, model):
    model.rule = lambda request: "How nice to hear that."
    assert scenario.run() == ["tool call", "approval by link", "rejection", "memory job"]


def test_a_server_that_refuses_the_thread_after_a_payment_fails_the_run(scenario, model):
    model.rule = lambda request: http_error(400) if request.tool_results else None
    with pytest.raises(Broken, match="model_refused"):
        scenario.run()


def test_a_payment_that_nobody_approved_fails_the_run(scenario, model, payments):
    def pays(request):
        httpx.post(payments.url, json={"to": "Mallory", "amount": "1"}, trust_env=False)

    model.rule = pays
    with pytest.raises(Broken, match="Mallory"):
        scenario.run()
