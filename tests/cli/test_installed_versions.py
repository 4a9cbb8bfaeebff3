"""An environment that is too old gets a message that names the packages, in place of an ImportError."""

import pytest
from typer.testing import CliRunner

from tests.support.dev import command
from threadkeep.cli.diagnostics.installed import check_installed
from threadkeep.cli.main import app as cli


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package's record ahead of the real environment's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, version, *requires):
        info = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
        (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", *lines]))

    return install


def test_dev_refuses_langchain_0_before_it_imports_it(install, tmp_path):
    install("langchain-core", "0.3.72")
    (tmp_path / "langchain_core.py").touch()

    done = command(tmp_path, "dev", "--port", "0", PYTHONPATH=str(tmp_path))

    assert done.returncode == 1
    assert "langchain-core is 0.3.72, but Threadkeep needs langchain-core<2,>=1." in done.stderr
    assert "needs langchain-core below 1.0" in done.stderr


@pytest.mark.parametrize("arguments", [["check"], ["import", "--from", "dbname=old", "--user", "ana"]])
def test_an_old_langgraph_is_named_with_the_range_that_is_needed(install, arguments):
    install("langgraph", "1.0.10")

    said = str(CliRunner().invoke(cli, arguments).exception)

    assert "langgraph is 1.0.10, but Threadkeep needs langgraph<" in said
    assert "below 1.0" not in said


@pytest.mark.parametrize(
    ("needs", "is_for_langchain_0"),
    [
        ("langchain-core (>=0.2.33,<0.3)", True),
        ("langchain_core<1.0.0,>=0.3.72", True),
        ("langchain-core<1.1,>=0.3", False),
        ("pydantic==2.11.3", False),
    ],
)
def test_a_package_that_an_upgrade_left_behind_is_named(install, capsys, needs, is_for_langchain_0):
    install("old-tools", "0.2", needs)

    check_installed()

    said = capsys.readouterr().err
    assert "old-tools 0.2 needs " in said
    assert ("needs langchain-core below 1.0" in said) == is_for_langchain_0


def test_requirements_that_do_not_apply_are_silent(install, capsys):
    install(
        "tools", "1", "langchain-core<1; extra == 'old'", "langchain-absent<1", "langgraph>=1.*x", "httpx<0.1"
    )

    install("langgraph-api", "0.2", "langgraph<1")
    install("shop", "1", "langgraph-api>=0.4")

    check_installed()

    assert capsys.readouterr().err == ""
