"""A pytest plugin that runs your graph on the real engine and a real Postgres. `docs/testing.md` explains it.

    pytest_plugins = ["threadkeep.testing"]      # in conftest.py

    def test_a_greeting(threadkeep):
        threadkeep.model.script("Hello, Ana.")
        assert threadkeep.user("ana").ask("Hi").answer == "Hello, Ana."

Nothing slow is imported or started until a test asks for the fixture. PYTEST_DONT_REWRITE
"""

import os
from collections.abc import Generator, Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from threadkeep.testing.replies import NO_KEY, call

if TYPE_CHECKING:
    from threadkeep.testing.database import Cluster
    from threadkeep.testing.harness import Threadkeep
    from threadkeep.testing.kills import KillsFailed
    from threadkeep.testing.mail import LinkRefused
    from threadkeep.testing.users import User

__all__ = ["KillsFailed", "LinkRefused", "Threadkeep", "User", "call"]

_HOMES = {"KillsFailed": "kills", "LinkRefused": "mail", "Threadkeep": "harness", "User": "users"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'threadkeep.testing' has no attribute {name!r}")
    return getattr(import_module(f"threadkeep.testing.{_HOMES[name]}"), name)


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    """A test's module may import a graph, whose `ChatOpenAI` cannot be made without a key."""
    os.environ.setdefault("OPENAI_API_KEY", NO_KEY)
    try:
        return (yield)
    finally:
        if os.environ.get("OPENAI_API_KEY") == NO_KEY:
            del os.environ["OPENAI_API_KEY"]


@pytest.fixture(scope="session")
def threadkeep_cluster() -> Iterator["Cluster"]:
    """The Postgres behind `threadkeep`: one for a session, or for each worker of xdist."""
    from threadkeep.testing.database import running_cluster

    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def threadkeep(threadkeep_cluster: "Cluster", request: pytest.FixtureRequest) -> Iterator["Threadkeep"]:
    """Your graphs on the real engine and an empty database, with a scripted model, the mailbox and a clock."""
    from threadkeep.testing.harness import Threadkeep

    with Threadkeep(threadkeep_cluster, Path(request.path).parent) as harness:
        yield harness
