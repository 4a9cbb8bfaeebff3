"""Where a run's `webhook` may lead. End users choose it, so each address behind its name is checked."""

import os
import re
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import httpx

from threadkeep.errors import Invalid

Address = IPv4Address | IPv6Address

# A company's own hosts. Whatever else is not public, such as link-local, is never called.
_PRIVATE = [*map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"))]
# Cloud metadata services that are not link-local.
_METADATA = [*map(ip_network, ("fd00:ec2::/32", "fd20:ce::254", "100.100.100.200", "168.63.129.16"))]
_NAT64 = ip_network("64:ff9b::/96")


class Target(NamedTuple):
    """Connect to one of `addresses`, and do not look the name up again: it could lead elsewhere by then."""

    url: httpx.URL
    addresses: list[str]
    headers: Mapping[str, str]


@dataclass(frozen=True)
class WebhookPolicy:
    require_https: bool
    allowed_domains: Collection[str]
    allowed_ports: Collection[int]
    max_url_length: int
    # None: only a host that `allowed_domains` names in full may be a loopback one.
    disable_loopback: bool | None
    disable_private_ips: bool
    headers: Mapping[str, str] = field(repr=False)
    allowed_fields: Collection[str]
    # The base of a webhook that is only a path.
    own_url: str

    def target(self, given: str) -> Target:
        """Raises `Invalid` if it is not allowed, and `OSError` if its name cannot be looked up now."""
        if len(given) > self.max_url_length:
            raise _refused(f"is over {self.max_url_length} characters long", "max_url_length")
        own = given.startswith("/")
        if own and not (self.disable_loopback is False and self.own_url):
            raise _refused("is only a path", "disable_loopback")
        url, host, port = _parsed(self.own_url.rstrip("/") + given if own else given)
        listed = own or self._check_name(url, host, port)
        addresses = resolve(host, port)
        for address in addresses:
            self._check_address(_unwrapped(address), host, port, listed)
        # Only this machine can listen on loopback, and the project has allowed it.
        trusted = listed or all(_unwrapped(each).is_loopback for each in addresses)
        return Target(url, [str(each) for each in addresses], self.headers if trusted else {})

    def _check_name(self, url: httpx.URL, host: str, port: int) -> bool:
        """Whether the project has listed this host."""
        if self.require_https and url.scheme != "https":
            raise _refused("must use https", "require_https")
        if self.allowed_ports and port not in self.allowed_ports:
            raise _refused(f"may not use port {port}", "allowed_ports")
        listed = any(
            host.endswith(each[1:]) if each.startswith("*.") else host == each
            for each in self.allowed_domains
        )
        if self.allowed_domains and not listed:
            raise _refused("names a host that is not allowed", "allowed_domains")
        return listed

    def _check_address(self, address: Address, host: str, port: int, listed: bool) -> None:
        if any(address in each for each in _METADATA) or _is_lambda_runtime(address, port):
            raise _refused("leads to an address that is never called")
        if address.is_loopback:
            if self.disable_loopback or (self.disable_loopback is None and host not in self.allowed_domains):
                raise _refused("leads to this machine", "disable_loopback")
        elif any(address in each for each in _PRIVATE):
            if self.disable_private_ips or not listed:
                key = "disable_private_ips" if listed else "allowed_domains"
                raise _refused("leads to a private address", key)
        elif not _is_public(address):
            raise _refused("leads to an address that is never called")


def normal_host(host: str) -> str:
    """In lower-case ASCII, with no last dot. Raises `ValueError` if it is neither a name nor an address."""
    if ":" in host:
        return str(IPv6Address(host.strip("[]")))
    try:
        name = httpx.URL(scheme="https", host=host).raw_host.decode().removesuffix(".")
    except httpx.InvalidURL:
        name = ""
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", name):
        raise ValueError("not a host")
    return name


def resolve(host: str, port: int) -> list[Address]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(each[4][0]) for each in found))


def _parsed(given: str) -> tuple[httpx.URL, str, int]:
    try:
        url = httpx.URL(given)
        host = normal_host(url.raw_host.decode())
    except (httpx.InvalidURL, ValueError):
        raise _refused("is not a web address") from None
    port = {"http": 80, "https": 443}.get(url.scheme, 0) if url.port is None else url.port
    if url.scheme not in ("http", "https") or not 0 < port < 65536:
        raise _refused("is not a web address")
    return url, host, port


def _unwrapped(address: Address) -> Address:
    """An IPv6 address can stand for an IPv4 one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address) and (address.is_site_local or address.sixtofour):
        return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _is_lambda_runtime(address: Address, port: int) -> bool:
    return address.is_loopback and os.environ.get("AWS_LAMBDA_RUNTIME_API", "").endswith(f":{port}")


def _refused(why: str, key: str | None = None) -> Invalid:
    rule = f" The rule is `webhooks.url.{key}` in langgraph.json." if key else ""
    return Invalid(f"`webhook` {why}.{rule}", code="webhook_not_allowed")
