"""Uploading, attaching and downloading."""

import base64
import json
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from tests.support.app import put
from tests.support.environment import NOWHERE
from tests.support.files import HEIC, OTHER_PNG, PDF, PNG, holds, message
from threadkeep.aws import clients
from threadkeep.aws.bucket import Bucket
from threadkeep.errors import Unavailable
from threadkeep.files import limits, objects
from threadkeep.settings import Settings


def declare(client, data=PNG, content_type="image/png", **more):
    return client.post("/files", json={"content_type": content_type, "size": len(data), **more})


def refusal(reply):
    return reply.status_code, reply.json()["code"]


def asking(client, *files, **more):
    return client.post("/chat/ask", json={"question": "Look", "thread_id": "t", "files": files, **more})


def fetch(url):
    return httpx.get(url, trust_env=False, verify=False)


def test_a_photo_over_the_body_limit_reaches_the_model_and_cannot_be_replaced(serve, stored, model):
    alice = serve(**stored.settings).client()
    photo, other = (each + bytes(1_200_000) for each in (PNG, OTHER_PNG))
    file = declare(alice, photo, filename="../收据\n.html").json()
    assert refusal(asking(alice, file["id"])) == (409, "file_not_uploaded")
    assert put(file, photo).status_code == 200
    assert alice.get(f"/files/{file['id']}").json()["download_url"] is None

    assert alice.ask("What is this?", files=[file["id"]])["status"] == "success"
    assert put(file, other).status_code == 200
    alice.ask("And now?")
    alice.ask("And here?", "another", files=[file["id"]])

    assert [holds(each, photo) for each in model.requests] == [True] * 3
    first = alice.history()[0]
    assert first["content"] == "What is this?"
    assert first["files"] == [{"id": file["id"], "content_type": "image/png", "filename": "收据.html.png"}]
    download = fetch(alice.get(f"/files/{file['id']}").json()["download_url"])
    assert (download.content, download.headers["content-type"]) == (photo, "image/png")
    assert (
        download.headers["content-disposition"] == "attachment; filename*=UTF-8''%E6%94%B6%E6%8D%AE.html.png"
    )


def test_a_file_is_taken_as_what_it_really_is_and_never_as_a_page(serve, stored, model):
    alice = serve(**stored.settings).client()
    page = b"<html><script>alert(1)</script><!--" + PDF
    for data, declared, given, real, name in [
        (b"\xef\xbb\xbf" + PDF, "application/pdf", "a.pdf", "application/pdf", "a.pdf"),
        (b"\n" * 1023 + PDF, "application/pdf", "a.pdf", "application/pdf", "a.pdf"),
        (b"\xff\xd8\xff\xe0" + PDF, "image/jpg", "a.JPEG", "image/jpeg", "a.JPEG"),
        (b"RIFF1234WEBPVP8 ", "image/jpeg", "saved.jpg", "image/webp", "saved.webp"),
        (PNG, "image/jpeg", "saved.jpeg", "image/png", "saved.png"),
        (page, "image/png", "x.html", "application/pdf", "x.html.pdf"),
    ]:
        put(file := declare(alice, data, declared, filename=given).json(), data)
        alice.ask("Look", files=[file["id"]])
        assert f"data:{real};base64,{base64.b64encode(data).decode()}" in json.dumps(model.requests[-1])
        assert alice.history()[-2]["files"] == [{"id": file["id"], "content_type": real, "filename": name}]
        headers = fetch(alice.get(f"/files/{file['id']}").json()["download_url"]).headers
        assert headers["content-type"] == real
        assert headers["content-disposition"] == f"attachment; filename*=UTF-8''{name}"


def test_the_type_is_that_of_the_bytes_that_were_sealed_first(serve, folder):
    app = serve(**folder.settings)
    file = (alice := app.client()).upload(PNG)
    objects.object_store(Settings(**folder.settings)).create(f"files/{file}", PDF, "application/pdf")
    alice.ask("Look", files=[file])
    assert alice.get(f"/files/{file}").json()["content_type"] == "application/pdf"


def test_of_two_requests_that_seal_a_file_the_first_stands(stored):
    store = objects.object_store(Settings(**stored.settings))
    for data in (PNG, OTHER_PNG):
        store.create("files/a", data, "image/png")
    assert store.read("files/a", len(PNG)) == PNG


def test_s3s_url_signs_the_size_and_the_type_on_the_regions_own_host(monkeypatch):
    """moto checks no signature. Signing sends no request."""
    monkeypatch.setattr(clients, "_clients", {})
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.setenv(name, "eu-west-1")
    url = urlsplit(Bucket("photos").upload_url("uploads/a", "image/png", 10, 900))
    query = parse_qs(url.query)
    assert (url.scheme, url.hostname) == ("https", "photos.s3.eu-west-1.amazonaws.com")
    assert query["X-Amz-SignedHeaders"] == ["content-length;content-type;host"]
    assert not [name for name in query if "checksum" in name.lower()]


def test_storage_that_is_down_is_worth_another_try(monkeypatch):
    monkeypatch.setattr(clients, "_clients", {})
    monkeypatch.setenv("AWS_ENDPOINT_URL", NOWHERE)
    with pytest.raises(Unavailable, match="storage for files"):
        Bucket("photos").read("files/a", 10)


def test_the_folder_holds_an_upload_to_what_was_signed(serve, folder, monkeypatch):
    alice = serve(**folder.settings).client()
    file = declare(alice).json()
    url = file["upload"]["url"]
    monkeypatch.setattr(objects, "URL_SECONDS", -1)
    refused = [
        put(file, PNG + b"x"),
        put(file, PNG[:-1]),
        put(file, iter([PNG])),
        put(file, PNG, **{"Content-Type": "text/html"}),
        put({"upload": {**file["upload"], "url": url[:-4]}}, PNG),
        put(declare(alice).json(), PNG),
        fetch(url),
    ]
    assert [each.status_code for each in refused] == [403] * 7
    assert folder.objects() == []


def test_what_cannot_be_declared(serve, folder):
    alice = serve(**folder.settings, files_per_user=2).client()
    for kind in ("image/svg+xml", "text/html", "image/heic", ""):
        assert refusal(declare(alice, content_type=kind)) == (422, "unsupported_file_type")
    assert "JPEG" in declare(alice, content_type="image/heic").json()["detail"]
    assert refusal(declare(alice, b"")) == (422, "empty_file")
    for size in (-1, "10", 1.5, True):
        assert declare(alice, size=size).status_code == 422
    large = declare(alice, size=10**30)
    assert (*refusal(large), large.json()["limit"]) == (413, "file_too_large", 10_000_000)

    first, _ = (declare(alice, content_type="IMAGE/PNG; x=y").json() for _ in range(2))
    assert refusal(declare(alice)) == (429, "file_quota_reached")
    assert alice.delete(f"/files/{first['id']}").status_code == 204
    assert declare(alice).status_code == 201
    assert refusal(declare(serve().client())) == (422, "unsupported")


@pytest.mark.parametrize("name", ["anthropic:claude", "bedrock_converse:nova"])
def test_the_limit_follows_the_models_provider_unless_it_is_set(name):
    assert limits.max_bytes(Settings(model=name)) == 3_750_000
    assert limits.max_bytes(Settings(model=name, max_file_bytes=5)) == 5


def test_a_refused_file_costs_neither_the_approval_nor_the_key_nor_the_other_files(serve, folder, model):
    app = serve(**folder.settings)
    alice, bob = app.client(), app.client("bob")
    paused, good = alice.ask("Transfer 5 to Sam"), alice.upload(PNG)
    alice.headers["Idempotency-Key"] = "one"
    page = b"<html><script>alert(1)</script>"
    for bad, expected, words in [
        (alice.upload(HEIC, "image/jpeg"), (422, "invalid_file"), "HEIC"),
        (alice.upload(page), (422, "invalid_file"), "file.png cannot be used"),
        (alice.upload(bytes(1024) + PDF, "application/pdf"), (422, "invalid_file"), "another kind"),
        (declare(alice).json()["id"], (409, "file_not_uploaded"), "PUT"),
        (bob.upload(PNG), (404, "file_not_found"), "You have no file"),
        ("../nothing\0", (404, "file_not_found"), "You have no file"),
    ]:
        reply = asking(alice, good, bad, if_pending="cancel")
        assert refusal(reply) == expected and words in reply.json()["detail"]
    pdfs = [alice.upload(PDF, "application/pdf") for _ in range(6)]
    assert refusal(asking(alice, *pdfs, if_pending="cancel")) == (422, "too_many_files")
    assert refusal(asking(alice, *pdfs[:5], alice.upload(PDF), if_pending="cancel")) == (
        422,
        "too_many_files",
    )
    assert asking(alice, *[good] * 11).status_code == 422
    assert alice.turn(paused)["status"] == "interrupted" and len(model.requests) == 1

    turn = asking(alice, good, if_pending="cancel").json()
    assert turn["status"] == "success" and holds(model.requests[-1], PNG)
    assert refusal(asking(alice, pdfs[0], if_pending="cancel")) == (422, "idempotency_key_reused")
    alice.delete(f"/files/{good}")
    assert asking(alice, good, if_pending="cancel").json() == turn


def test_an_upload_of_another_size_is_refused_even_if_the_storage_took_it(serve, bucket):
    alice = serve(**bucket.settings).client()
    file = declare(alice).json()
    put(file, PNG + bytes(100))
    assert refusal(asking(alice, file["id"])) == (422, "invalid_file")
    put(file, PNG)
    assert asking(alice, file["id"]).status_code == 200


def test_only_a_message_with_files_needs_no_question(serve, folder, model):
    alice = serve(**folder.settings).client()
    for body in ({}, {"files": []}, {"question": " ", "files": None}):
        assert "question" in alice.post("/chat/ask", json=body).json()["detail"]
    for body in ({}, {"question": ""}):
        turn = alice.post("/chat/ask", json={**body, "files": [alice.upload(PNG)]}).json()
        assert turn["status"] == "success" and holds(model.requests[-1], PNG)


def test_an_sdk_client_sends_the_same_reference_and_may_send_it_again_once_it_is_gone(serve, folder, model):
    app = serve(**folder.settings)
    alice, bob = app.client(), app.client("bob")
    first = message(file := alice.upload(PNG), id="m1")

    def run(client, *messages):
        body = {"assistant_id": "agent", "input": {"messages": messages}, "if_not_exists": "create"}
        return client.post("/threads/t/runs/wait", json=body)

    assert refusal(run(bob, first)) == (404, "file_not_found")
    assert run(alice, first).json()["messages"][0]["content"] == first["content"]
    assert holds(model.requests[-1], PNG)
    assert alice.history()[0]["files"] == [{"id": file, "content_type": None, "filename": None}]
    alice.delete(f"/files/{file}")
    assert run(alice, first, {"role": "user", "content": "More"}).status_code == 200
    assert not holds(model.requests[-1], PNG) and "no longer available" in model.requests[-1].text

    cron = {
        "assistant_id": "agent",
        "schedule": "0 9 1 1 *",
        "input": {"messages": [message(alice.upload(PNG))]},
    }
    assert refusal(app.client(operator=True).post("/runs/crons", json=cron)) == (422, "unsupported")
