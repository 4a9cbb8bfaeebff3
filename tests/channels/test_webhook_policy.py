"""Where a run's webhook may lead. No name is looked up here, and no connection is made."""

from ipaddress import ip_address
from pathlib import Path

import pytest

from threadkeep.channels import webhook_policy
from threadkeep.errors import Invalid
from threadkeep.graphs import webhook_keys
from threadkeep.graphs.config_file import ConfigFile
from threadkeep.settings import Settings

PUBLIC = "93.184.215.14"
SECRET = {"x-key": "secret"}


@pytest.fixture
def target(monkeypatch):
    """`target(url, *addresses, **rules)`: the name leads to those addresses."""

    def find(url, *addresses, **rules):
        found = [ip_address(each) for each in addresses or [PUBLIC]]
        monkeypatch.setattr(webhook_policy, "resolve", lambda host, port: found)
        config = ConfigFile(Path("config"), {"webhooks": {"headers": SECRET, "url": rules}})
        keys = config.parse("webhooks", webhook_keys.WebhookKeys)
        return webhook_keys.policy(config, keys, Settings(public_url="https://api.example.com/")).target(url)

    return find


NEVER = [
    "169.254.169.254", "169.254.170.2", "fd00:ec2::254", "100.100.100.200", "::ffff:169.254.169.254",
    "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "::a9fe:a9fe", "fe80::1", "fec0::1", "0.0.0.0", "::", "224.0.0.1",
    "255.255.255.255",
]  # fmt: skip
PRIVATE = ["10.0.0.5", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.5"]
LOOPBACK = ["127.0.0.1", "127.8.8.8", "::1", "::ffff:127.0.0.1"]
URL = "https://hooks.example.com/done"


def test_a_host_that_the_project_does_not_list_must_be_public_and_gets_no_headers(target):
    assert target(URL, PUBLIC, "2606:2800::1")[1:] == ([PUBLIC, "2606:2800::1"], {})
    assert target(URL, PUBLIC, "127.0.0.1", disable_loopback=False).headers == {}
    for address in NEVER + PRIVATE + LOOPBACK:
        with pytest.raises(Invalid, match="leads to"):
            target(URL, PUBLIC, address)


def test_a_listed_host_may_be_private_but_never_a_metadata_service(target):
    listed = {"allowed_domains": ["*.example.com"]}
    for address in PRIVATE:
        assert target(URL, address, **listed).headers == SECRET
        with pytest.raises(Invalid, match="disable_private_ips"):
            target(URL, address, **listed, disable_private_ips=True)
    for address in NEVER:
        with pytest.raises(Invalid, match="never called"):
            target(URL, address, **listed, disable_loopback=False)


def test_loopback_needs_the_projects_word_and_never_reaches_lambdas_runtime(target, monkeypatch):
    for address in LOOPBACK:
        assert target(URL, address, disable_loopback=False).headers == SECRET
    assert target(URL, "127.0.0.1", allowed_domains=["hooks.example.com"]).headers == SECRET
    for rules in (
        {"allowed_domains": ["*.example.com"]},
        {"allowed_domains": ["hooks.example.com"], "disable_loopback": True},
    ):
        with pytest.raises(Invalid, match="disable_loopback"):
            target(URL, "127.0.0.1", **rules)
    monkeypatch.setenv("AWS_LAMBDA_RUNTIME_API", "127.0.0.1:9001")
    with pytest.raises(Invalid, match="never called"):
        target("https://localhost:9001/", "127.0.0.1", disable_loopback=False)


def test_a_path_leads_to_this_deployment_only_if_loopback_is_allowed(target):
    assert target("//evil.test/x", disable_loopback=False).url == "https://api.example.com//evil.test/x"
    with pytest.raises(Invalid, match="disable_loopback"):
        target("/hooks/done")


def test_domains_match_whole_labels_however_they_are_typed(target):
    rules = {"allowed_domains": [" Hooks.Example.com ", "*.corp.test", "bücher.test"]}
    for host in ("HOOKS.example.com.", "a.b.corp.test", "xn--bcher-kva.test", "bücher.test"):
        assert target(f"https://{host}/", **rules).headers == SECRET
    for host in (
        "corp.test", "evilcorp.test", "hooks.example.com.evil.test", "hooks.example.com@evil.test",
        "evil.test#.corp.test", "evil.test\\.corp.test", "evil.test%2f.corp.test",
    ):  # fmt: skip
        with pytest.raises(Invalid):
            target(f"https://{host}/", **rules)


@pytest.mark.parametrize(
    ("url", "rules", "cause"),
    [
        ("http://example.com/", {"require_https": True}, "require_https"),
        ("http://example.com/", {"max_url_length": 99}, "require_https"),
        ("https://example.com/", {"allowed_ports": [8443]}, "port 443"),
        ("https://example.com/" + "x" * 80, {"max_url_length": 99}, "max_url_length"),
        ("https://example.com/" + "x" * 4096, {}, "max_url_length"),
        *(
            (url, {}, "not a web address")
            for url in (
                "file:///etc/passwd",
                "ftp://a.test:80",
                "a.test",
                "http://",
                "http://a.test:0",
                "http://a\n",
            )
        ),
    ],
)
def test_a_url_that_breaks_a_rule_is_refused_by_that_rule(target, url, rules, cause):
    with pytest.raises(Invalid, match=cause):
        target(url, **rules)
    assert target("https://example.com:8443/", **rules).addresses == [PUBLIC]
