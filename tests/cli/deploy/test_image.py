"""The context of `build --image`, run from its own files and entry points by a Python with nothing installed."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from uv import find_uv_bin

from tests.support import web_adapter
from tests.support.container import lay_out
from tests.support.gateway import http_event
from tests.support.model import hold, say
from tests.support.sandbox import Sandbox
from tests.support.waiting import eventually
from threadkeep.cli.build import build
from threadkeep.cli.deployment import image_context
from threadkeep.cli.deployment.build_keys import BuildKeys
from threadkeep.cli.deployment.lambda_python import lambda_python
from threadkeep.cli.deployment.project import Project
from threadkeep.errors import Misconfigured
from threadkeep.local.postgres import free_port

pytestmark = pytest.mark.timeout(600)
LINES = ["COPY ./README.md /etc/shop.md", "ENV ABOUT=/etc/shop.md"]


@pytest.fixture(scope="session")
def made(once, built):
    """Around the artifact that the other tests share, since making one takes most of the time."""

    def copy_artifact(project, out, arch, python, *, zipped, **_):
        assert not zipped
        subprocess.run(["cp", "-Rl", built.artifact, out], check=True)
        return 0

    def make(folder):
        shutil.copytree(built.project, folder / "shop", ignore=shutil.ignore_patterns("build"))
        config = folder / "shop/langgraph.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"dockerfile_lines": LINES}))
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder / "shop")
            patch.setattr(image_context, "build_artifact", copy_artifact)
            usual = os.umask(0o077)
            try:
                build(image=True)
            finally:
                os.umask(usual)
        subprocess.run([find_uv_bin(), "venv", "--python", lambda_python(), folder / "base"], check=True)

    folder = once("image", make)
    return SimpleNamespace(
        project=folder / "shop", context=folder / "shop/build/image", path=folder / "base/bin"
    )


def test_the_context_has_the_projects_files_for_its_lines_no_secret_and_a_client_that_lambda_can_read(made):
    assert (made.context / "README.md").read_bytes() == (made.project / "README.md").read_bytes()
    assert not list(made.context.glob("**/.env"))
    client = list((made.context / ".lambda/runtime").rglob("*"))
    assert "bootstrap.cpython-313.pyc" in {path.name for path in client}
    assert all(path.stat().st_mode & 0o004 for path in client)


def test_a_failed_build_keeps_the_last_context_and_a_strangers_folder(made, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(image_context, "_install_runtime_client", lambda *_: None)
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"own": "./own.py:graph"}}))
    for out, message in ((made.context, "own.py"), (made.project / "infra", "other than an earlier build")):
        before = sorted(out.iterdir())
        with pytest.raises(Misconfigured, match=message):
            image_context.build_context(Project.find(), BuildKeys(), out, "x86_64", Path(sys.executable))
        assert sorted(out.iterdir()) == before


def test_the_images_serve_all_five_handlers_and_the_stream(made, deploy, aws, model, payments, tmp_path):
    image, stream = (lay_out(made.context, name, tmp_path / name) for name in ("handlers", "stream"))
    assert (image.borrowed, stream.borrowed) == ([], ["/opt/extensions/lambda-adapter"])
    assert image.entrypoint[-2:] == ["-m", "awslambdaric"]  # A sandbox adds these, and the handler.
    env = {"PATH": f"{made.path}:{os.defpath}", "AWS_EXECUTION_ENV": "AWS_Lambda_Image"}
    stack = deploy(
        python=image.entrypoint[:-2],
        task_root=image.workdir,
        env=env | image.env,
        config="project/langgraph.json",
        max_sandboxes=1,
        gateway_timeout=150,
        wait_seconds=2,
    )
    alice = stack.client("alice", email="alice@example.com")
    assert stack.migrate() == {"applied": []}

    # The internal extension keeps the invocation alive after its 202.
    model.script(held := hold(say("Late.")))
    assert alice.post("/chat/ask", json={"question": "Take your time"}).status_code == 202
    held.wait_until_reached()
    assert not stack.api.invocations[-1].ended.is_set()
    held.release()
    stack.settle()
    assert len(model.requests) == 1

    alice.post("/chat/ask", json={"question": "Transfer 300 to 张三"})
    [mail] = eventually(aws.sent_mail)
    assert httpx.post(mail.links[0], data={"decision": "approve"}, timeout=150).status_code < 400
    stack.settle()
    assert payments.paid == [("张三", "300")]
    stack.schedule("sweep")
    assert all(each.cold_starts == 1 for each in stack.functions.values())

    (start := tmp_path / "start.sh").write_text(f"#!/bin/sh\nexec {shlex.join(stream.entrypoint)}\n")
    start.chmod(0o755)
    adapter = {"AWS_LWA_PORT": str(free_port()), "AWS_LWA_READINESS_CHECK_PATH": "/ok"}
    with Sandbox(
        str(start),
        env=stack.env | stream.env | adapter | {"THREADKEEP_WAIT_SECONDS": "100"},
        python=[sys.executable, "-I", web_adapter.__file__],
        task_root=stream.workdir,
    ) as sandbox:
        question = {"messages": [{"role": "user", "content": "Transfer 5 to Ada"}]}
        event = http_event(
            "POST",
            "/runs/stream",
            json={"assistant_id": "own", "input": question},
            headers={"Authorization": alice.headers["Authorization"]},
        )
        assert "__interrupt__" in "".join(sandbox.invoke(event)["chunks"])
