"""What `build` takes from a project and what it refuses. `test_artifact.py` runs a whole build."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.cloudformation import ROOT
from tests.support.dev import command
from tests.support.programs import require_program
from threadkeep.cli.deployment import artifact
from threadkeep.cli.deployment.dependencies import install
from threadkeep.cli.deployment.dependencies.resolver import Resolver
from threadkeep.cli.deployment.lambda_python import lambda_python
from threadkeep.cli.deployment.project import Project
from threadkeep.errors import Misconfigured

CONFIG = {"dependencies": ["."], "graphs": {"agent": "./agent.py:graph"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    write({"agent.py": "graph = None\n", "langgraph.json": json.dumps(CONFIG)})
    return tmp_path / "shop"


@pytest.fixture(scope="module")
def python():
    return lambda_python()


@pytest.fixture
def build(folder, python, monkeypatch):
    """Without Threadkeep's own dependencies and code, which take the time."""
    monkeypatch.setattr(install, "our_requirements", lambda extras: {"six": Requirement("six>=1.16")})
    monkeypatch.setattr(artifact, "_add_threadkeep", lambda root: None)
    return lambda arch="x86_64": artifact.build_artifact(Project.find(), folder / "out", arch, python)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def copied(folder):
    Project.find().copy_to(target := folder.parent / "copy", avoiding=folder / "out")
    return {path.relative_to(target).as_posix() for path in target.rglob("*") if path.is_file()}


def test_secrets_environments_and_earlier_builds_stay_out(folder):
    subprocess.run([require_program("git"), "init", "--quiet"], check=True)
    private = [
        ".env",
        ".env.deploy",
        "prod.env",
        "keys.txt",
        "key.pem",
        "venv/pyvenv.cfg",
        "out/a.py",
        "tests/a.py",
    ]
    write(dict.fromkeys([*private, "prompts/提示.txt", "shop/build/a.py"], "x") | {".gitignore": "*.pem\n"})
    write({"langgraph.json": "\ufeff" + json.dumps(CONFIG | {"env": "keys.txt"})})
    (folder / "prompts/up").symlink_to(folder)
    assert copied(folder) == {"agent.py", "langgraph.json", "prompts/提示.txt", "shop/build/a.py"}


def test_paths_written_on_windows_name_the_same_files_as_when_serving(folder):
    config = CONFIG | {"env": "conf\\keys.txt", "dependencies": [".\\lib"]}
    write({"conf/keys.txt": "x", "lib/a.py": "x", "langgraph.json": json.dumps(config)})
    assert copied(folder) == {"agent.py", "langgraph.json", "lib/a.py"}
    assert json.loads((folder.parent / "copy/langgraph.json").read_text())["dependencies"] == [".\\lib"]


def test_without_a_config_only_the_shipped_agent_is_named(folder):
    (folder / "langgraph.json").unlink()
    assert copied(folder) == {"langgraph.json"}
    graphs = json.loads((folder.parent / "copy/langgraph.json").read_text())["graphs"]
    assert graphs == {"agent": "threadkeep.agent.graph:agent"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"langgraph.json": "{"}, "not valid JSON"),
        ({"langgraph.json": "{}"}, "names no graph"),
        ({"langgraph.json": json.dumps({"graphs": {"a": "../a.py:graph"}})}, "would not be in the artifact"),
        ({"langgraph.json": json.dumps(CONFIG | {"dependencies": ["./gone"]})}, "does not exist"),
        ({"langgraph.json": json.dumps(CONFIG | {"dependencies": [".."]})}, "outside the project"),
        ({"agent.py": "def broken(:\n"}, "agent.py"),
        ({"requirements.txt": "six==1.15.0\n"}, "Threadkeep needs six>=1.16"),
        (
            {"langgraph.json": json.dumps(CONFIG)[:-1] + ', "dependencies": []}'},
            "`dependencies` is given twice",
        ),
        ({"langgraph.json": json.dumps(CONFIG | {"auth": {"path": "./gone.py:auth"}})}, "`auth.path` is in"),
        (
            {"langgraph.json": json.dumps(CONFIG | {"http": {"app": "./.web/a.py:app"}}), ".web/a.py": ""},
            "`http.app` is in",
        ),
        (
            {"langgraph.json": json.dumps(CONFIG | {"store": {"index": {"embed": "../e.py:embed"}}})},
            "`store.index.embed` is in",
        ),
    ],
)
def test_a_failed_build_names_the_cause_and_keeps_the_last_artifact(folder, build, files, message):
    write({f"out/{artifact.MANIFEST}": "earlier", **files})
    with pytest.raises(Misconfigured, match=message):
        build()
    assert (folder / "out" / artifact.MANIFEST).read_text() == "earlier"
    assert not list(folder.glob(".threadkeep-build-*"))


def test_a_folder_that_is_not_a_build_is_never_replaced(folder, build):
    write({"out/thesis.txt": "mine"})
    with pytest.raises(Misconfigured, match="other than an earlier build"):
        build()
    assert (folder / "out/thesis.txt").read_text() == "mine"


def test_the_name_threadkeep_is_never_looked_up(folder, build):
    write(
        {
            "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = ["Threadkeep[test]>=0.1"]\n'
        }
    )
    with zipfile.ZipFile(folder.parent / "threadkeep-9.0-py3-none-any.whl", "w"):
        write({"uv.toml": f"find-links = [{json.dumps(str(folder.parent))}]\n"})
    build()
    assert [path.name.partition("-")[0] for path in (folder / "out").glob("*.dist-info")] == ["six"]


@pytest.fixture
def chosen(folder, python, monkeypatch):
    """`chosen(models)`: the versions for Threadkeep's real ranges and pins. Nothing is downloaded."""
    found = {}
    monkeypatch.setattr(Resolver, "install", lambda self, ours, chosen, root: found.update(chosen.packages))

    def choose(*models):
        install.install(Project.find(), folder / "out", "x86_64", python, models)
        return {name: each.get("version") for name, each in found.items()}

    return choose


def test_what_real_projects_list_fits_beside_threadkeep(chosen):
    listed = ["python-dotenv==1.2.2", "langchain-google-genai>=4.2.7", "supabase", "langgraph-cli[inmem]"]
    write({"requirements.txt": "\n".join(listed)})
    versions = chosen()
    assert versions["python-dotenv"] == "1.2.2"
    assert {"langchain-google-genai", "supabase", "langgraph"} <= versions.keys()
    assert not {"langgraph-cli", "langgraph-api"} & versions.keys()


@pytest.mark.parametrize(
    ("models", "keys", "packages"),
    [
        (["gpt-5", "llama3:8b", "anthropic"], {"store": {"index": {"embed": "openai:small"}}}, set()),
        (["anthropic:claude", "bedrock_converse:nova:0"], {}, {"langchain-anthropic", "langchain-aws"}),
        (
            [],
            {"store": {"index": {"embed": "google_genai:gemini"}}, "dependencies": ["threadkeep[bedrock]"]},
            {"langchain-google-genai", "langchain-aws"},
        ),
    ],
)
def test_a_models_provider_gets_its_package(chosen, models, keys, packages):
    write({"langgraph.json": json.dumps(CONFIG | keys)})
    providers = {"langchain-anthropic", "langchain-aws", "langchain-google-genai"}
    assert chosen(*models).keys() & providers == packages


def test_a_layout_that_setuptools_maps_is_installed_under_both_names(folder, build):
    mapping = '[tool.setuptools.package-dir]\n"agent" = "src/agent"\n"templates.agent" = "src/agent"\n'
    listed = '[tool.setuptools]\npackages = ["agent", "templates.agent"]\n'
    write({"pyproject.toml": f'[project]\nname = "agent"\nversion = "1"\n{listed}{mapping}'})
    write({"src/agent/__init__.py": "", "src/agent/graph.py": ""})
    build()
    assert (folder / "out/agent/graph.py").is_file() and (folder / "out/templates/agent/graph.py").is_file()


def test_an_arm64_build_takes_arm64_binaries(folder, build):
    write({"requirements.txt": "xxhash\n"})
    build("arm64")
    [library] = (folder / "out").rglob("*.so")
    assert int.from_bytes(library.read_bytes()[18:20], "little") == 183  # ELF's number for AArch64.


def test_an_artifact_over_lambdas_limit_names_its_largest_parts(build, monkeypatch):
    monkeypatch.setattr(artifact, "LAMBDA_LIMIT_BYTES", 1000)
    with pytest.raises(
        Misconfigured, match=r"before its bytecode.* largest parts are .*six\.py.*build --image`"
    ):
        build()


def test_an_artifact_that_only_its_bytecode_puts_over_the_limit_is_refused(build, monkeypatch):
    monkeypatch.setattr(artifact, "LAMBDA_LIMIT_BYTES", build() - 1000)
    with pytest.raises(Misconfigured, match="MB, and Lambda allows"):
        build()


@pytest.mark.parametrize("program", ["/bin/true", "/no/such/python"])
def test_another_program_is_not_taken_for_lambdas_python(program):
    with pytest.raises(Misconfigured, match=r"must name CPython 3\.13"):
        lambda_python(Path(program))


def test_init_copies_the_templates_and_overwrites_nothing(tmp_path):
    assert command(tmp_path, "init", "shop").returncode == 0
    for name in ("template.yaml", "infra/database.yaml", "infra/constraints.txt"):
        assert (tmp_path / "shop" / name).read_bytes() == (ROOT / name).read_bytes()
    assert f"\nthreadkeep @ {ROOT.as_uri()}\n" in (tmp_path / "shop/requirements.txt").read_text()
    assert ".env.*" in (tmp_path / "shop/.gitignore").read_text()
    planned = subprocess.run(
        [require_program("make"), "-n", "deploy"], cwd=tmp_path / "shop", capture_output=True
    )
    assert b".venv/bin/threadkeep deploy" in planned.stdout
    ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--select", "F,B", "shop"]
    assert subprocess.run(ruff, cwd=tmp_path).returncode == 0

    (tmp_path / "shop/agent.py").write_text("mine")
    (tmp_path / "shop/Makefile").unlink()
    again = command(tmp_path, "init", "shop")
    assert (again.returncode, "Nothing was written" in again.stderr) == (1, True)
    assert (tmp_path / "shop/agent.py").read_text() == "mine"
    assert not (tmp_path / "shop/Makefile").exists()


def test_init_refuses_a_bare_name_as_the_source(tmp_path):
    assert "--source must be a URL" in command(tmp_path, "init", "shop", "--source", "threadkeep").stderr
