"""Shows `threadkeep.testing` the requests of Python's HTTP clients, none of which has a hook for the whole process.

httpx and requests are patched above their transports, so a request that a test's own mock answers is seen too.
`http.client` covers urllib, urllib3 and boto3.
"""

import http.client
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from threadkeep.compat import sdk_client

# Given the method and URL before a request goes out. What it returns is called once the response has come.
Watch = Callable[[str, str], Callable[[], None]]
# Given an httpx request. It may return the arguments of a response, and the request is then not sent.
Answer = Callable[[Any], dict[str, Any] | None]

# One client may be built on another.
_SEEN: ContextVar[bool] = ContextVar("threadkeep_request_seen", default=False)


@contextmanager
def watching(watch: Watch, answer: Answer) -> Iterator[None]:
    @contextmanager
    def seen(method: str, url: object) -> Iterator[None]:
        if _SEEN.get():
            yield
            return
        answered, token = watch(method.upper(), str(url)), _SEEN.set(True)
        try:
            yield
        finally:
            _SEEN.reset(token)
        answered()

    with ExitStack() as stack:
        for name, wrappers in _LIBRARIES.items():
            if find_spec(name):
                for owner, method, wrapper in wrappers(import_module(name), seen, answer):
                    stack.enter_context(patch.object(owner, method, wrapper))
        for method, wrapper in _of_http_client(watch).items():
            stack.enter_context(patch.object(http.client.HTTPConnection, method, wrapper))
        yield


def _of_httpx(httpx: Any, seen: Any, answer: Answer) -> list[tuple[type, str, Any]]:
    stock, stock_async = httpx.Client.send, httpx.AsyncClient.send

    def send(self: Any, request: Any, **options: Any) -> Any:
        if response := answer(request):
            return httpx.Response(**response, request=request)
        with seen(request.method, request.url):
            return stock(self, request, **options)

    async def send_async(self: Any, request: Any, **options: Any) -> Any:
        # A node's `get_client()` stays inside, and finds again what it has started.
        if isinstance(self._transport, sdk_client.Transport):
            return await stock_async(self, request, **options)
        if response := answer(request):
            return httpx.Response(**response, request=request)
        with seen(request.method, request.url):
            return await stock_async(self, request, **options)

    return [(httpx.Client, "send", send), (httpx.AsyncClient, "send", send_async)]


def _of_requests(requests: Any, seen: Any, _: Answer) -> list[tuple[type, str, Any]]:
    stock = requests.Session.send

    def send(self: Any, request: Any, **options: Any) -> Any:
        with seen(request.method, request.url):
            return stock(self, request, **options)

    return [(requests.Session, "send", send)]


def _of_aiohttp(aiohttp: Any, seen: Any, _: Answer) -> list[tuple[type, str, Any]]:
    stock = aiohttp.ClientSession._request

    async def request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        with seen(method, str_or_url):
            return await stock(self, method, str_or_url, **options)

    return [(aiohttp.ClientSession, "_request", request)]


def _of_http_client(watch: Watch) -> dict[str, Any]:
    stock_put, stock_get = http.client.HTTPConnection.putrequest, http.client.HTTPConnection.getresponse

    def putrequest(self: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        if not _SEEN.get():
            scheme = "https" if self.default_port == http.client.HTTPS_PORT else "http"
            port = "" if self.port == self.default_port else f":{self.port}"
            # A request through a proxy names its whole URL.
            whole = f"{scheme}://{self.host}{port}{url}" if url.startswith("/") else url
            self.threadkeep_answered = watch(method, whole)
        stock_put(self, method, url, *args, **options)

    def getresponse(self: Any) -> Any:
        response = stock_get(self)
        vars(self).pop("threadkeep_answered", lambda: None)()
        return response

    return {"putrequest": putrequest, "getresponse": getresponse}


_LIBRARIES = {"httpx": _of_httpx, "httpx2": _of_httpx, "requests": _of_requests, "aiohttp": _of_aiohttp}
