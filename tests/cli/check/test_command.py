"""`check` on each kind of database, and as the first step of `deploy`."""

import functools
import json
import os
import subprocess
import uuid
from pathlib import Path
from unittest import mock

import pytest
from typer.testing import CliRunner

from tests.support.environment import NOWHERE
from tests.support.loopback import LoopbackServer, Response
from threadkeep.cli.checking.before_deploy import check_before_deploy
from threadkeep.cli.checking.report import Cause, Report
from threadkeep.cli.main import app as cli
from threadkeep.errors import Conflict, Misconfigured
from threadkeep.local.postgres import running_postgres
from threadkeep.settings import get_settings


def check(*arguments, **environment):
    get_settings.cache_clear()
    with mock.patch.dict(os.environ, environment):
        result = CliRunner().invoke(cli, ["check", *arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_note_alone_does_not_fail_the_check(shop, waiting_url, monkeypatch):
    with shop.version() as folder:
        monkeypatch.chdir(folder)
        code, output = check(DATABASE_URL=waiting_url)
    assert (code, "could not tell whether the node 'n' of 'by_globals' still calls" in output) == (0, True)


def test_the_database_of_dev_is_read_whether_it_runs_or_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Misconfigured, match="There is no database to check"):
        check()
    assert [*tmp_path.iterdir()] == []
    with running_postgres(tmp_path / ".threadkeep", durable=False):
        running = check()
    assert running == check() == (0, "No thread is waiting, and no cron is set.\n")


def test_a_report_shows_a_few_threads_and_no_control_codes():
    report = Report()
    for _ in range(1200):
        report.add_thread("\x1b[2J{0}", "张三", {Cause("graph", "{old}")})
    assert "1,200 threads: '\\x1b[2J{0}' of '张三', " in str(report)
    assert (str(report).count("张三"), "and 1,195 more" in str(report)) == (5, True)


class Functions(LoopbackServer):
    """moto cannot make a function without Docker."""

    def handle(self, request):
        return Response.json({"Environment": {"Variables": self.variables}})


@pytest.fixture
def stack(aws, monkeypatch):
    """`stack(database_url)` deploys one, and gives its name."""
    with Functions() as functions:
        monkeypatch.setenv("AWS_ENDPOINT_URL_LAMBDA", functions.url)

        def deployed(database_url, subnets=""):
            name = f"shop-{uuid.uuid4().hex[:8]}"
            functions.variables = {
                "DATABASE_URL": database_url,
                "THREADKEEP_CONFIG": "project/langgraph.json",
            }
            template = {
                "Parameters": {"SubnetIds": {"Type": "String", "Default": subnets}},
                "Resources": {},
                "Outputs": {"WorkerFunctionName": {"Value": "worker"}},
            }
            aws.client("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps(template))
            return name

        yield deployed


def test_a_stacks_threads_are_checked_with_the_code_in_this_folder(stack, shop, waiting_url, monkeypatch):
    with shop.version("node") as folder:
        monkeypatch.chdir(folder)
        code, output = check("--stack", stack(waiting_url), DATABASE_URL="postgresql://127.0.0.1:1/local")
    assert (code, "'plain' has no node 'node'" in output) == (1, True)
    with pytest.raises(Misconfigured, match="in a VPC"):
        check("--stack", stack(waiting_url, subnets="subnet-1"))


def test_a_finding_stops_a_deploy_unless_it_is_allowed(stack, shop, waiting_url, monkeypatch, capfd):
    monkeypatch.chdir(shop.write("node"))
    name, run = stack(waiting_url), subprocess.run
    # The second check would find the same, and takes seconds to start.
    once = functools.cache(lambda *command, **options: run(command, **options))
    monkeypatch.setattr(subprocess, "run", lambda command, **options: once(*command, **options))
    with pytest.raises(Conflict, match=r"Nothing was deployed.*--allow-stranded"):
        check_before_deploy(name, allow_stranded=False)
    assert "'plain' has no node 'node'" in capfd.readouterr().out
    check_before_deploy(name, allow_stranded=True)


def test_what_keeps_the_check_from_running_does_not_stop_a_deploy(
    stack, shop, waiting_url, monkeypatch, capfd
):
    def note(name):
        check_before_deploy(name, allow_stranded=False)
        return capfd.readouterr().out.partition("Note: the waiting threads were not checked. ")[2]

    monkeypatch.chdir(shop.write())
    Path("shop.py").write_text("import only_on_lambda")
    assert "first deploy" in note("absent")
    assert "Could not connect" in note(stack(NOWHERE.replace("http", "postgresql") + "/db"))
    assert "No module named 'only_on_lambda'" in note(stack(waiting_url))
