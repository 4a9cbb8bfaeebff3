"""`threadkeep deploy --image`: what Docker is asked to do, and the template that SAM gets."""

import json
import re

import pytest

from tests.support.cloudformation import ROOT, Stack, transformed
from tests.support.deployable import URL
from threadkeep.errors import Misconfigured, ThreadkeepError

SETTINGS = f"DATABASE_URL={URL}\nOPENAI_API_KEY=key\nTHREADKEEP_STREAMING=true\nTHREADKEEP_ARCHITECTURE=arm64"
FUNCTION = "AWS::Lambda::Function"
OWN_FUNCTION = """
Resources:
  Report:
    Type: AWS::Serverless::Function
    DependsOn: [Migration]
    Properties: {InlineCode: "handler = print", Handler: index.handler, Role: !GetAtt WakerRole.Arn}
"""


def edit_template(deployable, pattern, replacement):
    template = deployable.folder / "template.yaml"
    template.write_text(re.sub(pattern, replacement, template.read_text(), count=1))


def test_every_function_gets_a_pushed_image_and_is_otherwise_as_in_a_zip(deployable, aws):
    [given] = deployable.deploy(SETTINGS, "--image").values()
    assert [(each.out, each.arch) for each in deployable.builds] == [("build/image", "arm64")]

    targets, pushed = {}, {}
    for call in deployable.calls("docker"):
        match call["arguments"]:
            case ["build", *_, "--platform", platform, "--target", target, "--tag", tag, context]:
                assert (platform, context, call["attestations"]) == ("linux/arm64", "build/image", "1")
                targets[tag] = target
            case ["login", *_, registry]:
                assert call["stdin"] and call["stdin"] not in str(call["arguments"]) + deployable.output
            case ["tag", old, new]:
                targets[new] = targets[old]
            case ["push", address]:
                assert address.startswith(f"{registry}/threadkeep/{deployable.stack}:")
                pushed[address] = targets[address]
    policy = aws.client("ecr").get_repository_policy(repositoryName=f"threadkeep/{deployable.stack}")
    assert json.loads(policy["policyText"])["Statement"][0]["Principal"] == {
        "Service": "lambda.amazonaws.com"
    }

    images, zips = Stack(deployable.template(), given), Stack(transformed(ROOT / "template.yaml"), given)
    assert len(zips.of_type(FUNCTION)) == 6
    for name, zipped in zips.of_type(FUNCTION).items():
        function, handler = images[name], zipped["Handler"]
        found = (
            function.pop("PackageType"),
            pushed[function.pop("Code")["ImageUri"]],
            function.pop("ImageConfig", None),
        )
        stream = name == "StreamFunction"
        assert found == (
            ("Image", "stream", None) if stream else ("Image", "handlers", {"Command": [handler]})
        )
        zipped["Environment"]["Variables"].pop("AWS_LAMBDA_EXEC_WRAPPER", None)
        assert function == {
            key: zipped[key] for key in zipped.keys() - {"Code", "Handler", "Runtime", "Layers"}
        }
        if name != "MigrateFunction":
            assert images.resources[name]["DependsOn"] == ["ImageMigration"]
    # CloudFormation would refuse the replaced function as the old resource's ServiceToken.
    assert list(images.of_type("Custom::Migration")) == ["ImageMigration"]
    assert (deployable.folder / "template.yaml").read_bytes() == (ROOT / "template.yaml").read_bytes()


def test_sam_accepts_the_images_version_of_an_older_edited_template(deployable, sam):
    edit_template(deployable, "Runtime: .*", "Runtime: python3.13")
    edit_template(deployable, "\nResources:\n", OWN_FUNCTION)
    edit_template(deployable, "W1030", "W8001, W1030")  # The condition that chooses a layer is now unused.
    deployable.deploy(SETTINGS, "--image")
    [call] = deployable.calls("sam")
    (template := deployable.folder / "image.json").write_text(call["template"])
    assert "is a valid SAM Template" in sam("validate", "--lint", "--template-file", template)
    assert "--image-repository" in call["arguments"]


def test_a_stack_that_is_an_image_stays_one_until_a_zip_is_asked_for(deployable):
    def deploy(*flags):
        [given] = deployable.deploy(SETTINGS, *flags).values()
        template = deployable.calls("sam")[0]["template"]
        deployable.settle(given, json.loads(template)["Outputs"] if template.startswith("{") else [])
        pushed.extend(
            each["arguments"][1] for each in deployable.calls("docker") if each["arguments"][0] == "push"
        )
        return deployable.builds[-1].out, "replaces every function" in deployable.output

    pushed, deployable.stack = [], deployable.stack.title() + "--"
    assert deploy() == ("build/lambda", False)
    assert deploy("--image") == ("build/image", True)
    assert deploy() == ("build/image", False)
    assert deploy("--zip") == ("build/lambda", True)
    assert len(set(pushed)) == 4


def test_a_missing_or_stopped_docker_is_named_before_anything_is_built(deployable):
    with pytest.raises(Misconfigured, match="engine does not answer:\nIt did not work"):
        deployable.deploy(SETTINGS, "--image", FAILING="docker version")
    (deployable.folder / "programs/docker").unlink()
    with pytest.raises(Misconfigured, match="needs Docker, and it is not installed"):
        deployable.deploy(SETTINGS, "--image")
    assert deployable.builds == []


@pytest.mark.parametrize("step", ["build", "push"])
def test_a_failed_image_changes_neither_the_stack_nor_its_secrets(deployable, aws, step):
    with pytest.raises(ThreadkeepError, match=f"`docker {step}` failed"):
        deployable.deploy(SETTINGS, "--image", FAILING=f"docker {step}")
    stored = aws.client("secretsmanager").list_secrets(
        Filters=[{"Key": "name", "Values": [deployable.stack]}]
    )
    assert (deployable.calls("sam"), stored["SecretList"]) == ([], [])


def test_a_layer_of_the_adopters_is_refused_and_not_dropped(deployable):
    edit_template(deployable, "    MemorySize: 1769", "    Layers: [!Ref Monitoring]")
    with pytest.raises(Misconfigured, match="a layer, and an image cannot have one"):
        deployable.deploy(SETTINGS, "--image")
    assert deployable.builds == []
