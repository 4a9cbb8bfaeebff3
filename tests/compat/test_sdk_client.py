"""If the SDK offers a public way to route `get_client()`, or to find an `Auth`'s handlers, drop `compat.sdk_client`."""

import asyncio
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk import Auth, get_client
from langgraph_sdk._async import client

from threadkeep.compat import sdk_client


def test_a_client_with_no_url_reaches_nothing_until_patched(monkeypatch):
    async def count():
        sdk_client.SERVER.set(lambda request: asyncio.sleep(0, httpx.Response(200, json=7)))
        return await get_client().threads.count()

    monkeypatch.setattr(client, "get_asgi_transport", lambda: httpx.ASGITransport)
    with pytest.raises(TypeError):
        asyncio.run(count())
    sdk_client.route_clients_without_url()
    assert asyncio.run(count()) == 7
    with pytest.raises(RuntimeError, match="only in a run"):
        asyncio.run(get_client().threads.count())


def test_a_client_that_is_imported_after_the_patch_is_routed_too():
    probe = """
import sys
from threadkeep.compat import lazy_exports
lazy_exports.install()
from threadkeep.compat import sdk_client
sdk_client.route_clients_without_url()
assert "langgraph_sdk._async.client" not in sys.modules
from langgraph_sdk import get_client
print(type(get_client().http.client._transport) is sdk_client.Transport)
"""
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "True\n"


def test_the_handlers_of_an_auth_are_found():
    auth = Auth()
    assert not sdk_client.has_handlers(auth) and sdk_client.authenticator(auth) is None
    found = {}
    for name, register in {"any": auth.on, "threads": auth.on.threads, "read": auth.on.threads.read}.items():

        async def handler(ctx, value): ...

        found[name] = register(handler)
    assert sdk_client.authenticator(auth) is None and auth.authenticate(print) is sdk_client.authenticator(
        auth
    )
    asked = [("store", "get"), ("threads", "delete"), ("threads", "read")]
    assert [sdk_client.handler_for(auth, *each) for each in asked] == list(found.values())
