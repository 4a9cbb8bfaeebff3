"""The stack with SnapStart. `tests/snapstart` restores its function."""

import json
from types import SimpleNamespace

import pytest

from tests.support.cloudformation import ROOT, Stack, transformed
from tests.support.custom_resource import CustomResource
from tests.support.deployable import URL
from threadkeep.errors import Misconfigured
from threadkeep.handlers import migrate

ON = {"SnapStart": "true"}
SETTINGS = f"DATABASE_URL={URL}\nTHREADKEEP_SNAP_START=on"
ADDED = {"ApiVersion", "ApiAlias", "ApiAliasPermission"}


@pytest.fixture
def template():
    return transformed(ROOT / "template.yaml")


def test_a_default_stack_has_no_trace_of_it(template):
    stack = Stack(template)
    assert not ADDED & stack.resources.keys()
    assert not {"SnapStart", "Description"} & stack["ApiFunction"].keys()
    assert "ApiInputs" not in stack["Migration"]
    assert stack["ApiIntegration"]["IntegrationUri"] == "ApiFunction.Arn"


def test_the_gateway_calls_the_alias_once_it_may_and_nothing_else_changes(template):
    off, on = Stack(template, {"Streaming": "true"}), Stack(template, {"Streaming": "true"} | ON)
    assert on.resources.keys() - off.resources.keys() == ADDED
    changed = {name for name in off.resources if on[name] != off[name]}
    assert changed == {"Migration", "ApiFunction", "ApiIntegration"}
    assert on["ApiFunction"]["SnapStart"] == {"ApplyOn": "PublishedVersions"}
    assert on["ApiIntegration"]["IntegrationUri"] == "ApiAlias"
    assert on["ApiAlias"]["FunctionVersion"] == "ApiVersion.Version"
    assert on["ApiAliasPermission"] == on["ApiPermission"] | {"FunctionName": "ApiAlias"}
    assert '{"Ref": "ApiAliasPermission"}' in json.dumps(on.resources["ApiIntegration"])
    # A version that was kept would be billed for ever.
    assert not {"DeletionPolicy", "UpdateReplacePolicy"} & on.resources["ApiVersion"].keys()


@pytest.mark.parametrize(
    "base",
    [{}, {"OwnAuth": "true", "SubnetIds": "a"}, {"JwtIssuer": "a", "MailFrom": "a", "Console": "true"}],
)
def test_any_parameter_that_changes_the_function_publishes_a_version(template, base):
    def made_from(parameters):
        exports = {f"other-{name}": name for name in ("SubnetIds", "ClientSecurityGroup", "Url", "Secret")}
        stack = Stack(template, ON | base | parameters, exports)
        # Reserved concurrency belongs to the function, and to none of its versions.
        return stack["ApiFunction"] | {"ReservedConcurrentExecutions": None}, stack["Migration"]

    function, digested = made_from({})
    assert function["Description"] == Stack(template, ON)["ApiVersion"]["Description"] == "Migration.Digest"
    for name, parameter in template["Parameters"].items():
        for value in parameter.get("AllowedValues", ["other"]):
            new_function, new_digested = made_from({name: str(value)})
            assert new_function == function or new_digested != digested, f"Add {name} to ApiInputs"


def test_the_digest_follows_the_properties_so_that_a_rollback_gets_the_old_one(template, monkeypatch):
    monkeypatch.setattr(migrate, "_migrate", list)
    context = SimpleNamespace(get_remaining_time_in_millis=lambda: 300_000)
    with CustomResource() as resource:
        for changed in ({}, {"Model": "other"}, {"DeployId": "next"}, {}):
            properties = Stack(template, ON | changed)["Migration"]
            migrate.handler(resource.event("Update") | {"ResourceProperties": properties}, context)
    *digests, rolled_back = (each["Data"]["Digest"] for each in resource.answers)
    assert (len(set(digests)), rolled_back) == (3, digests[0])


def test_an_image_takes_its_digest_from_its_own_migration(deployable):
    [parameters] = deployable.deploy(SETTINGS, "--image").values()
    stack = Stack(deployable.template(), parameters)
    assert (
        stack["ApiFunction"]["Description"] == stack["ApiVersion"]["Description"] == "ImageMigration.Digest"
    )


@pytest.mark.parametrize(
    ("after", "line"),
    [
        ("    MemorySize: 1769\n", "    EphemeralStorage: {Size: 1024}\n"),
        ("handlers.api.handler\n", "      FileSystemConfigs: [{Arn: arn, LocalMountPath: /mnt/a}]\n"),
        (
            "handlers.api.handler\n",
            "      ProvisionedConcurrencyConfig: {ProvisionedConcurrentExecutions: 1}\n",
        ),
    ],
)
def test_what_lambda_cannot_combine_with_it_is_refused_before_the_build(deployable, tmp_path, after, line):
    path = tmp_path / "template.yaml"
    path.write_text(path.read_text().replace(after, after + line))
    with pytest.raises(Misconfigured, match=f"{line.split(':')[0].strip()}.* cannot combine with SnapStart"):
        deployable.deploy(SETTINGS)
    assert deployable.built == []
    deployable.deploy(f"DATABASE_URL={URL}")


def test_a_value_that_is_no_switch_is_refused(deployable):
    with pytest.raises(Misconfigured, match="SNAP_START must be true or false"):
        deployable.deploy(f"DATABASE_URL={URL}\nTHREADKEEP_SNAP_START=api")
