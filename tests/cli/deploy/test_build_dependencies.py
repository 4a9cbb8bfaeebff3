"""Which versions `build` installs. The packages are small ones of our own, from an index on loopback."""

import json
import subprocess
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.support.loopback import Response
from tests.support.packages import PrivateIndex, package, pyproject, sdist, wheel
from tests.support.programs import require_program
from threadkeep.cli.deployment import artifact
from threadkeep.cli.deployment.dependencies import install
from threadkeep.cli.deployment.lambda_python import lambda_python
from threadkeep.cli.deployment.project import Project
from threadkeep.errors import Misconfigured

CONFIG = {"dependencies": ["."], "graphs": {"agent": "./agent.py:graph"}}
# What stands for Threadkeep's ranges and pins.
RANGES = ["engine>=2,<4", "langchain-core>=1"]
PINS = "engine==3.0\nlangchain-core==1.0\npear==2.0\nseed==2.0\n"
OURS = {"engine": "3.0", "langchain-core": "1.0", "seed": "2.0"}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for version, seed in {"1.0": "seed", "2.0": "seed>=1", "3.0": "seed>=2", "3.5": "seed>=2"}.items():
        wheel(folder, "engine", version, seed)
    for name in ("seed", "pear"):
        for version in ("0.5", "1.0", "2.0", "3.0"):
            wheel(folder, name, version)
    for version in ("0.3", "1.0"):
        wheel(folder, "langchain-core", version)
    wheel(folder, "old-tools", "1.0", "langchain-core<0.4")
    wheel(folder, "addon", "1.0", "engine<2")
    wheel(folder, "kit", "1.0", "langgraph-api")
    sdist(folder, "plum", "1.0")
    wheel(folder, "plum", "2.0")
    sdist(folder, "quick", "1.0")
    wheel(folder, "quick", "1.0", tag="cp39-cp39-manylinux2014_x86_64")
    wheel(folder, "quick", "2.0", tag="cp39-abi3-manylinux2014_x86_64")
    with PrivateIndex(folder) as index:
        yield folder, index.address


@pytest.fixture(scope="module")
def python():
    return lambda_python()


@pytest.fixture
def build(shelf, python, tmp_path, monkeypatch):
    """`build(files)` gives the versions in the artifact, which is `build.out`. The project's path has a space."""
    (tmp_path / "pins.txt").write_text(PINS)
    ranges = {each.name: each for each in map(Requirement, RANGES)}
    monkeypatch.setattr(install, "our_requirements", lambda extras: ranges)
    monkeypatch.setattr(install, "shipped", lambda name: tmp_path / "pins.txt")
    monkeypatch.setattr(artifact, "_add_threadkeep", lambda root: None)
    monkeypatch.setattr(artifact, "_compile", lambda *arguments, strict: None)
    monkeypatch.setenv("UV_INDEX_URL", shelf[1])
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "my shop").mkdir()
    monkeypatch.chdir(tmp_path / "my shop")
    write({"agent.py": "", "langgraph.json": CONFIG})

    def run(files=()):
        write(dict(files))
        artifact.build_artifact(Project.find(), run.out, "x86_64", python)
        stems = (path.stem.rpartition("-") for path in run.out.glob("*.dist-info"))
        return {name.replace("_", "-"): version for name, _, version in stems}

    run.out = tmp_path / "out"
    return run


@pytest.fixture
def lock(build, python):
    """`lock(files, *old)` runs `uv lock`, as it would have gone when `old` were the newest versions."""

    def run(files, *old):
        write(files)
        command = [find_uv_bin(), "lock", "--quiet", "--python", python]
        subprocess.run([*command, *(f"--upgrade-package={each}" for each in old)], check=True)

    return run


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(text) if isinstance(text, dict) else text
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def toml_packages(table, **versions):
    return "".join(f'[[{table}]]\nname = "{name}"\nversion = "{each}"\n' for name, each in versions.items())


def poetry(needs, more="package-mode = false"):
    system = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
    about = f'[tool.poetry]\nname = "shop"\nversion = "1"\n{more}\n'
    return f'{system}{about}[tool.poetry.dependencies]\npython = "^3.11"\n{needs}\n'


def test_our_pins_hold_where_the_project_has_no_opinion(build, capsys):
    assert build({"requirements.txt": "pear\nplum\n"}) == OURS | {"pear": "2.0", "plum": "2.0"}
    assert capsys.readouterr().out == ""


APP = {"pyproject.toml": pyproject("shop", "pear", "engine")}
OLD = {"pear": "1.0", "engine": "2.0"}
OLD_PINS = "pear==1.0\nengine==2.0\n"


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": OLD_PINS},
        {"requirements.txt": OLD_PINS.replace("\n", " # why\r\n").encode("utf-16")},
        {"requirements.txt": "-r more/base.txt\n", "more/base.txt": OLD_PINS},
        {"pyproject.toml": pyproject("shop", *OLD_PINS.split())},
        {"langgraph.json": CONFIG | {"dependencies": OLD_PINS.split()}},
        APP | {"pylock.toml": 'lock-version = "1.0"\n' + toml_packages("packages", **OLD)},
        APP | {"infra/constraints.txt": OLD_PINS},
        APP | {"infra/constraints.txt": "pear<2,>=1\n-c more.txt\n", "infra/more.txt": "engine<3\n"},
        {"pyproject.toml": poetry('pear = "^1.0"\nengine = "~2.0"')},
        {"pyproject.toml": poetry('pear = "*"', more=""), "poetry.lock": toml_packages("package", **OLD)},
    ],
    ids=lambda files: list(files)[-1],
)
def test_the_projects_versions_win_over_our_pins(build, capsys, files):
    assert build(files) == OURS | OLD
    assert capsys.readouterr().out == ""


def test_a_package_is_locked_by_the_requirements_file_beside_it(build):
    files = package("shop", "pear") | {
        "requirements.txt": "pear==0.5 ; os_name == 'nt'\npear==1.0 ; os_name != 'nt'"
    }
    assert build(files) == OURS | {"shop": "1.0", "pear": "1.0"}


def test_a_uv_lock_is_kept_without_its_development_group_and_is_not_written(build, lock):
    groups = '[dependency-groups]\ndev = ["plum", "seed==3.0"]'
    lock({"pyproject.toml": pyproject("shop", "pear", more=groups)}, "pear==1.0")
    before = Path("uv.lock").read_bytes()
    assert build() == OURS | {"pear": "1.0"}
    assert Path("uv.lock").read_bytes() == before


def test_our_pin_gives_way_to_a_locked_version_of_what_it_needs(build, lock, capsys):
    lock(
        {"pyproject.toml": pyproject("shop", "kit2", more="[tool.uv.sources]\nkit2 = {path = 'kit2'}")}
        | package("kit2", "seed", folder="kit2"),
        "seed==1.0",
    )
    assert build() == OURS | {"kit2": "1.0", "seed": "1.0", "engine": "2.0"}
    assert capsys.readouterr().out == ""


def test_an_old_lock_moves_only_what_must_move_and_says_why(build, lock, capsys):
    lock({"pyproject.toml": pyproject("shop", "pear", "engine")}, "pear==1.0", "engine==1.0", "seed==0.5")
    assert build() == OURS | {"pear": "1.0"}
    assert capsys.readouterr().out.splitlines() == [
        "Kept the versions in uv.lock, except:",
        "  engine 1.0 -> 3.0: Threadkeep needs engine<4,>=2.",
        "  seed 0.5 -> 2.0: engine==3.0 depends on seed>=2.",
    ]


def test_an_index_that_fails_does_not_move_a_locked_version(build, shelf, monkeypatch):
    class Failing(PrivateIndex):
        def handle(self, request):
            return Response(503) if "engine-2.0" in request.path else super().handle(request)

    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with Failing(shelf[0]) as index, pytest.raises(Misconfigured, match="503"):
        monkeypatch.setenv("UV_INDEX_URL", index.address)
        build({"infra/constraints.txt": "seed==1.0"})


def test_a_generated_requirements_file_is_a_lock(build, capsys):
    text = f"# This file was autogenerated by uv\nengine==1.0 \\\n    --hash=sha256:{'0' * 64}\npear==1.0  # via\n"
    assert build({"requirements.txt": text}) == OURS | {"pear": "1.0"}
    assert "engine 1.0 -> 3.0" in capsys.readouterr().out


def test_a_new_requirement_moves_the_pins_that_init_copied(build, capsys):
    assert build({"infra/constraints.txt": PINS, "requirements.txt": "seed==1.0"})["engine"] == "2.0"
    assert "infra/constraints.txt, except:\n  engine 3.0 -> 2.0" in capsys.readouterr().out


def test_source_is_built_if_it_is_pure_and_otherwise_gives_way_to_a_wheel(build, capsys):
    files = {"requirements.txt": "plum\nquick\n", "infra/constraints.txt": "plum==1.0\nquick==1.0\n"}
    assert build(files) == OURS | {"plum": "1.0", "quick": "2.0"}
    assert "quick 1.0 -> 2.0: it has no wheel for Lambda" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        (
            {"requirements.txt": "pear\nengine==1.0"},
            ["requirements.txt asks for engine==1.0", "needs engine<4,>=2"],
        ),
        (package("shop", "pear", "addon"), ["pyproject.toml asks for addon", "needs engine<4,>=2"]),
        ({"requirements.txt": "seed==0.5"}, ["requirements.txt asks for seed==0.5", "depends on seed>="]),
        (
            {"requirements.txt": "langchain-core<1"},
            ["needs langchain-core below 1.0", "asks for langchain-core<1"],
        ),
        ({"requirements.txt": "pear\nold-tools"}, ["needs langchain-core below 1.0", "asks for old-tools"]),
        ({"requirements.txt": "no-such-fruit"}, ["project's own dependencies", "asks for no-such-fruit"]),
        (
            {"pyproject.toml": pyproject("shop", more="[tool.uv]\noverride-dependencies = ['engine==1.0']")},
            ["force engine 1.0", "needs engine<4,>=2"],
        ),
        (APP | {"uv.lock": "<<<<<<< HEAD"}, ["uv.lock", "Lock the project again"]),
        (APP | {"poetry.lock": "[[package]]"}, ["poetry.lock", "Lock the project again"]),
        ({"langgraph.json": CONFIG | {"pip_config_file": "gone.conf"}}, ["could not read", "gone.conf"]),
    ],
)
def test_what_cannot_be_met_is_refused_by_name(build, files, parts):
    with pytest.raises(Misconfigured) as refusal:
        build(files)
    assert [part for part in parts if part not in str(refusal.value)] == []
    assert "pear" not in str(refusal.value)


def test_a_lock_from_before_langchain_1_is_moved_with_a_warning(build, lock, capsys):
    lock({"pyproject.toml": pyproject("shop", "langchain-core")}, "langchain-core==0.3")
    assert build() == OURS
    assert "locked with langchain-core below 1.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"langgraph.json": CONFIG | {"dependencies": ["langgraph-cli[inmem]"]}}, "langgraph-cli"),
        (
            {"requirements.txt": "-r a.txt", "a.txt": "LangGraph_Runtime_Inmem==0.1"},
            "langgraph-runtime-inmem",
        ),
        (package("shop", "langgraph-cli[inmem]>=0.3", "kit"), "langgraph-cli, langgraph-api"),
    ],
)
def test_langgraphs_own_server_is_left_out_with_a_note(build, capsys, files, named):
    assert not [name for name in build(files) if name.startswith("langgraph")]
    assert capsys.readouterr().out == f"Left out {named}: Threadkeep is the server.\n"


@pytest.mark.parametrize("setting", ["index-url = {}", "extra_index_url =\r\n  {}"])
def test_a_private_index_is_used_and_its_password_stays_out(build, shelf, tmp_path, monkeypatch, setting):
    (private := tmp_path / "private").mkdir()
    for each in shelf[0].iterdir() if setting.startswith("index") else []:
        (private / each.name).symlink_to(each)
    wheel(private, "secret-sauce", "1.0")
    if setting.startswith("index"):
        monkeypatch.delenv("UV_INDEX_URL")
    keys = {"pip_config_file": "conf\\pip.ini", "pip_installer": "pip", "keep_pkg_tools": True}
    with PrivateIndex(private, "me:hunter2") as index:
        text = f"\ufeff[global]\r\n{setting.format(index.address)}\r\n"
        files = {"langgraph.json": CONFIG | keys, "conf/pip.ini": text, "requirements.txt": "secret-sauce"}
        assert build(files) == OURS | {"secret-sauce": "1.0"}
    assert not [path for path in build.out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert json.loads((build.out / "project/langgraph.json").read_text()) == CONFIG


@pytest.mark.parametrize("file", ["requirements.txt", "pyproject.toml"])
def test_an_index_that_the_project_names_is_signed_in_to(build, tmp_path, file):
    (private := tmp_path / "private").mkdir()
    wheel(private, "secret-sauce", "1.0")
    with PrivateIndex(private, "me:hunter2") as index:
        named = f"[[tool.uv.index]]\nname = 'ours'\nurl = '{index.address}'\nexplicit = true\n"
        texts = {
            "requirements.txt": f"--extra-index-url {index.address}\nsecret-sauce\n",
            "pyproject.toml": pyproject(
                "shop", "secret-sauce", more=named + "[tool.uv.sources]\nsecret-sauce = {index = 'ours'}"
            ),
        }
        assert build({file: texts[file]}) == OURS | {"secret-sauce": "1.0"}


@pytest.mark.parametrize("locked_by", [None, "uv", "poetry"])
def test_a_git_dependency_is_taken_at_its_locked_commit(build, lock, tmp_path, locked_by):
    def commit(code):
        write(package("rules", folder=tmp_path / "rules", code=code))
        git = [
            require_program("git"),
            "-C",
            tmp_path / "rules",
            "-c",
            "user.name=A",
            "-c",
            "user.email=a@b.c",
        ]
        for step in ("init -qb main", "add .", "commit -qm Change", "rev-parse HEAD"):
            done = subprocess.run([*git, *step.split()], check=True, capture_output=True, text=True)
        return done.stdout.strip()

    first, url = commit("OLD = 1"), (tmp_path / "rules").as_uri()
    if locked_by == "uv":
        source = f"[tool.uv.sources]\nrules = {{git = '{url}', branch = 'main'}}"
        lock({"pyproject.toml": pyproject("shop", "rules", more=source)})
    elif locked_by == "poetry":
        source = (
            f"source = {{type = 'git', url = '{url}', reference = 'main', resolved_reference = '{first}'}}"
        )
        write({"pyproject.toml": poetry(f"rules = {{git = '{url}', branch = 'main'}}")})
        write({"poetry.lock": toml_packages("package", rules="1.0") + source})
    else:
        write({"langgraph.json": CONFIG | {"dependencies": [f"git+{url}@main"]}})
    commit("NEW = 1")
    build()
    assert (build.out / "rules/__init__.py").read_text() == ("OLD = 1" if locked_by else "NEW = 1")


def test_local_paths_are_installed_as_copies(build):
    Path("wheels").mkdir()
    wheel(Path("wheels"), "fig", "1.0")
    files = package("near", folder="libs/near") | package("far", "pear", folder="../far")
    config = CONFIG | {"dependencies": [".", "../far", ".\\wheels\\fig-1.0-py3-none-any.whl"]}
    versions = build(files | {"requirements.txt": "-e ./libs/near", "langgraph.json": config})
    assert versions == OURS | {"near": "1.0", "far": "1.0", "fig": "1.0", "pear": "2.0"}
    assert (build.out / "near/__init__.py").is_file()


def test_a_plain_folder_beside_the_project_is_copied_with_its_requirements(build):
    files = {f"../libs/common/{name}": "" for name in ("__init__.py", ".env")}
    files["../libs/common/requirements.txt"] = "pear==1.0"
    assert build(files | {"langgraph.json": CONFIG | {"dependencies": ["../libs/common"]}}) == OURS | {
        "pear": "1.0"
    }
    entries = json.loads((build.out / "project/langgraph.json").read_text())["dependencies"]
    assert [each for each in entries if (build.out / "project" / each / "common/__init__.py").is_file()]
    assert not list(build.out.rglob(".env"))


WORKSPACE = {
    "pyproject.toml": "[tool.uv]\nworkspace.members = ['apps/*', 'rules']\nsources.rules.workspace = true",
    **package("shop", "rules", folder="apps/shop"),
    **package("other", "plum", folder="apps/other"),
    **package("rules", "pear", folder="rules"),
}


@pytest.mark.parametrize(
    ("folder", "keys", "importable"),
    [
        (".", {"source": {"kind": "uv", "package": "Shop"}}, ["./apps/shop", "./rules", "."]),
        ("apps/shop", {"source": {"kind": "uv", "root": "../.."}}, ["./.", "."]),
        ("apps/shop", {"dependencies": ["."]}, ["."]),
    ],
)
def test_a_workspace_member_is_built_from_the_workspaces_lock(
    build, lock, monkeypatch, folder, keys, importable
):
    lock(WORKSPACE, "pear==1.0")
    monkeypatch.chdir(folder)
    versions = build({"langgraph.json": {"graphs": {"agent": "shop:graph"}} | keys})
    assert versions == OURS | {"shop": "1.0", "rules": "1.0", "pear": "1.0"}
    served = json.loads((build.out / "project/langgraph.json").read_text())
    assert (served["dependencies"], "source" in served) == (importable, False)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"kind": "uv"}, "must name a package in .*: other, shop, rules"),
        ({"kind": "uv", "package": "gone"}, "must name a package"),
        ({"kind": "uv", "root": "apps"}, "has no pyproject.toml"),
        ({"kind": "pip"}, "`source.kind`"),
    ],
)
def test_a_source_that_names_no_package_is_refused(build, source, message):
    with pytest.raises(Misconfigured, match=message):
        build(WORKSPACE | {"langgraph.json": {"graphs": CONFIG["graphs"], "source": source}})
