"""Routes that know nothing of Lambda's limit, behind the guard, Mangum and awslambdaric's own encoder."""

import asyncio
import json

import pytest
from awslambdaric.lambda_runtime_marshaller import LambdaMarshaller
from fastapi import FastAPI, Response
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mangum import Mangum

from tests.support.gateway import http_event
from tests.support.sandbox import PAYLOAD_LIMIT
from tests.support.waiting import in_background
from threadkeep import reply_size
from threadkeep.http.reply_guard import ReplyGuard

HUGE = "\\" * 2_000_000


def sent(method, target, response):
    app = FastAPI()
    app.add_api_route("/{path:path}", lambda: response, methods=[method])

    def invoke():
        with asyncio.Runner() as runner:
            runner.get_loop()
            return Mangum(ReplyGuard(app), lifespan="off")(http_event(method, target), None)

    reply = in_background(invoke).result(60)
    assert len(LambdaMarshaller().marshal_response(reply)[0].encode()) <= PAYLOAD_LIMIT
    return reply["statusCode"], reply["body"]


@pytest.mark.parametrize("runtime", ["AWS_Lambda_python3.13", "AWS_Lambda_python3.11", ""])
@given(body=st.text())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
def test_a_body_is_counted_as_the_runtime_writes_it(monkeypatch, runtime, body):
    monkeypatch.setenv("AWS_LAMBDA_RUNTIME_API", "127.0.0.1:9")
    monkeypatch.setenv("AWS_EXECUTION_ENV", runtime)
    assert reply_size.of(body) == len(LambdaMarshaller().marshal_response(body)[0].encode())


@pytest.mark.parametrize(("method", "path"), [("GET", "/new"), ("POST", "/runs/crons/search")])
def test_a_read_that_does_not_fit_is_refused(method, path):
    assert sent(method, path, [HUGE])[0] == 422


def test_a_binary_body_is_counted_in_base64():
    assert sent("GET", "/new", Response(b"a" * 5_000_000, media_type="image/png"))[0] == 422


@pytest.mark.parametrize(
    ("method", "target"), [("POST", "/new"), ("POST", "/new?reply_part=first"), ("GET", "/chat/ask")]
)
def test_a_write_keeps_its_status_and_its_small_fields(method, target):
    status, body = sent(method, target, {"id": "one", "payload": HUGE})
    assert (status, json.loads(body)) == (200, {"id": "one", "payload": None, "omitted": ["payload"]})


@pytest.mark.parametrize(
    "response", [[HUGE], {HUGE: 1}, Response(HUGE * 2, media_type="text/plain")], ids=["list", "name", "text"]
)
def test_a_write_keeps_its_status_whatever_the_shape_of_its_reply(response):
    status, body = sent("POST", "/new", response)
    assert (status, json.loads(body)["omitted"]) == (200, ["__root__"])
