import shutil
import subprocess
import zipfile

import pytest

from tests.support import dev
from tests.support.cloudformation import ROOT
from tests.support.programs import require_program
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)


def source_files():
    command = [require_program("git"), "ls-files", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return [name for name in listed.splitlines() if (ROOT / name).is_file()]


def run_the_main_job(programs, folder, monkeypatch):
    monkeypatch.setattr(dev, "COMMAND", [str(programs / "threadkeep")])
    folder.mkdir()
    with dev.Dev(folder) as server:
        web = server.http
        assert web.get("/").status_code == 200
        assert web.ask("Transfer 300 to 张三")["status"] == "interrupted"
        [mail] = eventually(lambda: web.get("/mailbox/messages").json()["messages"])
        assert "张三" in web.get(mail["link"]).text
        web.post(mail["link"], data={"decision": "approve"})
        [result] = eventually(lambda: [each for each in web.history() if each["role"] == "tool"])
        assert result["content"].startswith("Transferred 300 to 张三")
        assert server.stop() == 0


def test_the_wheel_holds_every_file_of_the_package_and_the_templates(installed):
    [wheel] = installed.parents[1].glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    package = {name.removeprefix("functions/") for name in source_files() if name.startswith("functions/")}
    assert any(name.endswith(".sql") for name in package)
    assert package <= names
    carried = ["template.yaml", "infra/database.yaml", "infra/constraints.txt", "infra/sam-constraints.txt"]
    assert {f"threadkeep/cli/from_root/{name}" for name in carried} <= names


def test_dev_runs_the_main_job_from_a_wheel(installed, tmp_path, monkeypatch):
    run_the_main_job(installed, tmp_path / "empty", monkeypatch)


def test_dev_runs_the_main_job_from_a_git_url_and_init_names_that_commit(install, tmp_path, monkeypatch):
    repository = tmp_path / "repository"
    for name in source_files():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"], ["rev-parse", "HEAD"]):
        printed = subprocess.run(
            [*git, *arguments], cwd=repository, capture_output=True, text=True, check=True
        )
    url = f"git+{repository.as_uri()}"
    programs = install(tmp_path / "venv", url)
    shutil.rmtree(repository)

    run_the_main_job(programs, tmp_path / "empty", monkeypatch)

    assert dev.command(tmp_path, "init", "shop").returncode == 0
    assert f"\nthreadkeep @ {url}@{printed.stdout}" in (tmp_path / "shop/requirements.txt").read_text()


def test_a_new_project_passes_its_own_test_under_dev(installed, tmp_path):
    subprocess.run([installed / "threadkeep", "init", "my shop"], cwd=tmp_path, check=True)
    tested = subprocess.run([installed / "pytest"], cwd=tmp_path / "my shop", capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout
