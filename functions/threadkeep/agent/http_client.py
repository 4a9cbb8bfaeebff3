"""The HTTP client of the shipped agent's tools."""

from functools import cache

import httpx

# Loading the certificates takes longer than most calls.
_tls = cache(httpx.create_ssl_context)


def http_client(timeout: float | httpx.Timeout) -> httpx.AsyncClient:
    """New for each call: a connection kept through a freeze may be dead, which would put a payment in doubt."""
    return httpx.AsyncClient(verify=_tls(), timeout=timeout)
