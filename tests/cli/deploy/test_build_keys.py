"""The keys of langgraph.json that say what to build on."""

import re
from pathlib import Path

import pytest

from tests.support.cloudformation import ROOT, Stack, transformed
from threadkeep.cli.deployment.build_keys import BuildKeys
from threadkeep.cli.deployment.image_context import dockerfile
from threadkeep.cli.deployment.lambda_python import lambda_python
from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import ConfigFile

KEYS = ("python_version", "image_distro", "dockerfile_lines", "base_image", "node_version", "api_version")


def instructions(**keys):
    text = dockerfile(BuildKeys.of(ConfigFile(Path("langgraph.json"), keys)))
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize(
    "keys",
    [
        dict.fromkeys(KEYS),
        dict.fromkeys(KEYS, "") | {"dockerfile_lines": []},
        {"dockerfile_lines": ["", "# Nothing yet"], "python_version": "3.13", "image_distro": "wolfi"},
        {"base_image": "langchain/langgraph-server:0.7", "api_version": "0.7", "node_version": "20"},
    ],
)
def test_keys_that_are_empty_or_mean_nothing_here_are_not_mentioned(deployable, keys):
    deployable.configure(**keys)
    for flags in ([], ["--image"]):
        deployable.run("build", *flags)
        assert [line.split()[0] for line in deployable.output.splitlines()] == ["Building", "Built"]
    assert [(each.out, each.python) for each in deployable.builds] == [
        ("build/lambda", "3.13"),
        ("build/image", "3.13"),
    ]


@pytest.mark.parametrize(
    ("asked", "version"), [("3.12", "3.12"), (3.14, "3.14"), ("3.12-bookworm", "3.12"), ("3.11", "3.12")]
)
def test_a_zips_bytecode_and_runtime_follow_python_version(deployable, asked, version):
    deployable.configure(python_version=asked)
    [given] = deployable.deploy().values()
    functions = Stack(transformed(ROOT / "template.yaml"), given).of_type("AWS::Lambda::Function").values()
    assert ({each["Runtime"] for each in functions}, deployable.builds[0].python) == (
        {f"python{version}"},
        version,
    )
    assert ("For 3.11, add --image" in deployable.output) == (asked == "3.11")


def test_a_template_from_an_earlier_init_keeps_the_runtime_that_it_names(deployable, tmp_path):
    template = tmp_path / "template.yaml"
    template.write_text(re.sub("Runtime: .*", "Runtime: python3.13", template.read_text()))
    deployable.configure(python_version="3.12")
    deployable.run("build")
    assert deployable.builds[0].python == "3.13"
    assert "the Runtime in template.yaml says so" in deployable.output


def test_a_build_does_not_mind_a_file_that_only_has_the_templates_name(deployable, tmp_path):
    (tmp_path / "template.yaml").write_text("{% if prompt %}")
    deployable.run("build")
    assert deployable.builds[0].python == "3.13"


def test_a_python_of_another_version_is_refused():
    with pytest.raises(Misconfigured, match=r"must name CPython 3\.12"):
        lambda_python(lambda_python(), "3.12")


@pytest.mark.parametrize("keys", [{"dockerfile_lines": ["RUN true"]}, {"base_image": "shop/base"}])
def test_a_zip_says_what_only_an_image_would_honour(deployable, keys):
    deployable.configure(**keys)
    deployable.run("build")
    assert re.search(f"Warning: .*`{next(iter(keys))}`.*--image", deployable.output)


@pytest.mark.parametrize(
    ("keys", "base"),
    [
        ({}, "python:3.13-slim"),
        ({"python_version": "3.11", "image_distro": "bookworm"}, "python:3.11-slim-bookworm"),
        ({"base_image": "langchain/langgraph-api:3.11"}, "python:3.13-slim"),
        ({"image_distro": "wolfi"}, "cgr.dev/chainguard/wolfi-base"),
        (
            {"base_image": "shop.invalid:5000/base", "image_distro": "wolfi"},
            "shop.invalid:5000/base:3.13-wolfi",
        ),
        ({"base_image": "shop/base:7"}, "shop/base:7"),
    ],
)
def test_the_base_is_the_system_that_the_projects_lines_were_written_for(keys, base):
    assert instructions(**keys)[0] == f"FROM {base} AS base"


def test_the_projects_lines_run_unchanged_after_the_tools_and_before_the_code():
    own = ["RUN apk add \\", "  git", "RUN uv pip install --system ruff", "WORKDIR /app"]
    lines = instructions(image_distro="wolfi", python_version="3.12", node_version=22, dockerfile_lines=own)
    before, found, after = "\n".join(lines).partition("\n".join(own))
    assert found
    assert re.search(r"(?s)apk add .*python-3\.12 py3\.12-pip.*node:22.*pip install \S+ uv", before)
    assert "WORKDIR /var/task" in after
    assert not re.search("node|uv", "\n".join(instructions()))


@pytest.mark.parametrize(
    "keys",
    [
        {"python_version": "3.9"},
        {"python_version": "3.130"},
        {"image_distro": "alpine"},
        {"dockerfile_lines": "RUN true"},
        {"node_version": "latest"},
        {"base_image": "a\nRUN b"},
    ],
)
def test_a_bad_value_names_its_key(keys):
    with pytest.raises(Misconfigured, match=f"`{next(iter(keys))}` must be"):
        instructions(**keys)
