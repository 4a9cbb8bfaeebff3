"""`threadkeep deploy`."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadkeep.cli.build import DEFAULT_OUT, IMAGE_OUT, Architecture, Python, build_image, build_zip
from threadkeep.cli.deployment.shipped import DATABASE_TEMPLATE, TEMPLATE, shipped
from threadkeep.env_file import read_env_file
from threadkeep.errors import Misconfigured

if TYPE_CHECKING:
    from threadkeep.graphs.config_file import ConfigFile

# Not `.env`: a development database named there would take the place of the deployed one.
ENV_FILE = Path(".env.deploy")

Parameters = dict[str, str]


def deploy(
    stack: Annotated[
        str, typer.Option(envvar="THREADKEEP_STACK", metavar="NAME", help="The CloudFormation stack.")
    ] = "threadkeep",
    aurora: Annotated[
        bool,
        typer.Option(
            "--aurora", help="First make NAME-database: Aurora, and a network that costs while idle."
        ),
    ] = False,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Show the changes, and ask before making them.")
    ] = False,
    python: Python = None,
    image: Annotated[
        bool | None,
        typer.Option(
            "--image/--zip",
            help="Ship a container image, which needs Docker, or a zip. A stack stays what it is. A new one is a zip.",
        ),
    ] = None,
    allow_stranded: Annotated[
        bool,
        typer.Option("--allow-stranded", help="Deploy even if `check` finds threads that it would strand."),
    ] = False,
) -> None:
    """Build, and deploy template.yaml to AWS with SAM.

    Settings come from the environment, then from .env.deploy, then from threadkeep.env; .env is not read. One
    that is not given keeps its deployed value. Secrets are put in Secrets Manager, and the stack gets only
    their ARNs.
    """
    from threadkeep.aws import account
    from threadkeep.cli.checking.before_deploy import check_before_deploy
    from threadkeep.cli.deployment import docker, sam, snapstart, stack_parameters
    from threadkeep.cli.deployment.project import Project
    from threadkeep.cli.deployment.template import IMAGE_OUTPUT, Template

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,49}", stack):
        raise Misconfigured("A stack's name is a letter, then up to 49 letters, digits or hyphens.")
    config, template = Project.find().config, Template.find()
    if config is None and not template.in_place:
        raise Misconfigured(
            f"There is no {TEMPLATE} here, and no langgraph.json. Run this in your project's folder."
        )
    region, found = account.region(), account.find_stack(stack)
    deployed = found.parameters if found else {}
    was_image = bool(found and IMAGE_OUTPUT in found.outputs)
    image = was_image if image is None else image
    given = stack_parameters.given_parameters(os.environ)
    if aurora:
        given["DatabaseStack"] = f"{stack}-database"
    stack_parameters.check(deployed | given)
    snapstart.check(template, deployed | given)
    _check_settings()
    given |= _for_gateway(config, template.defaults, deployed, given)
    given |= _for_models(stack, config, template.defaults, deployed, given)
    given |= _for_concurrency(deployed, given)
    _warn(stack_parameters.mail_warnings(template.defaults, deployed, given))
    _warn(
        f"{name} is not deployed. To use it, add it under Globals in {TEMPLATE}."
        for name in stack_parameters.unused_settings(os.environ)
    )
    if found and image != was_image:
        print(
            f"Changing to {'an image' if image else 'a zip'} replaces every function. StreamUrl changes too."
        )

    check_before_deploy(stack, allow_stranded=allow_stranded)
    arch, repository = Architecture((deployed | given).get("Architecture", "x86_64")), ""
    models = _models(template.defaults | deployed | given)
    if image:
        template.with_images("", "")  # A template that cannot have them is refused before the long part.
        docker.require_engine()
        build_image(IMAGE_OUT, arch, python, models)
        images = docker.publish(IMAGE_OUT, stack, arch)
        template, repository = template.with_images(images.handlers, images.stream), images.repository
    else:
        given["PythonVersion"] = build_zip(DEFAULT_OUT, arch, python, models)
    if aurora:
        database = (
            Path(DATABASE_TEMPLATE) if Path(DATABASE_TEMPLATE).is_file() else shipped(DATABASE_TEMPLATE)
        )
        sam.deploy_stack(database, given["DatabaseStack"], region, {}, confirm=confirm)
    given = stack_parameters.with_secrets_stored(stack, given)
    given["DeployId"] = datetime.now(UTC).isoformat()
    with template.on_disk() as path:
        sam.deploy_stack(path, stack, region, given, confirm=confirm, repository=repository)
    print(f"\nCheck it with: threadkeep doctor --stack {stack}")


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}")


def _for_gateway(
    config: "ConfigFile | None", defaults: Parameters, deployed: Parameters, given: Parameters
) -> Parameters:
    from threadkeep.cli.deployment import console, gateway

    switches = gateway.parameters(config, deployed, given)
    _warn(gateway.warnings(switches, given, defaults))
    console.check(defaults | deployed | given | switches, defaults)
    return switches


def _for_models(
    stack: str, config: "ConfigFile | None", defaults: Parameters, deployed: Parameters, given: Parameters
) -> Parameters:
    from threadkeep.cli.deployment import model_access
    from threadkeep.cli.deployment.template import HOW_TO_UPDATE

    _warn(_model_warnings(defaults, deployed | given, given))
    embed = config.section("store.index").get("embed", "") if config else ""
    models = [*_models(defaults | deployed | given), str(embed)]
    bedrock = model_access.uses_bedrock(models)
    if bedrock and "Bedrock" not in defaults:
        _warn([f"{TEMPLATE} has no parameter Bedrock, which lets the functions call it. {HOW_TO_UPDATE}"])
    keys = model_access.given_keys(models, os.environ, read_env_file(ENV_FILE))
    secret, warnings = model_access.environment_secret(
        stack, deployed.get("EnvironmentSecret", ""), given.get("EnvironmentSecret"), keys, models
    )
    _warn(warnings)
    return {"Bedrock": str(bedrock).lower()} | ({"EnvironmentSecret": secret} if secret else {})


def _for_concurrency(deployed: Parameters, given: Parameters) -> Parameters:
    from threadkeep.aws import account
    from threadkeep.cli.deployment import stack_parameters

    if "ApiConcurrency" in given or deployed.get("ApiConcurrency", "0") != "0":
        return {}
    unreserved = account.unreserved_concurrency()
    if stack_parameters.room_to_reserve(deployed | given, unreserved):
        return {"ApiConcurrency": str(stack_parameters.API_CONCURRENCY)}
    print(f"The account may run only {unreserved} more sandboxes at once. That is the cap: none is reserved.")
    return {}


def _models(parameters: Parameters) -> list[str]:
    return [parameters[name] for name in ("Model", "MemoryModel") if parameters.get(name)]


def _model_warnings(defaults: Parameters, parameters: Parameters, given: Parameters) -> Iterator[str]:
    from threadkeep.cli.deployment import stack_parameters
    from threadkeep.cli.diagnostics import retiring_models
    from threadkeep.models.names import OPENAI, split_name

    for variable, parameter in stack_parameters.PLAIN.items():
        if defaults and parameter in given and parameter not in defaults:
            yield f"{variable} is not deployed, since {TEMPLATE} has no parameter {parameter}."
    has = (defaults | parameters).get
    has_service = has("OpenaiApiKeySecret") or has("OpenaiBaseUrl")
    if not has_service and split_name(has("Model", ""))[0] == OPENAI:
        yield "neither OPENAI_API_KEY nor OPENAI_BASE_URL is set, and there is no demo model on AWS."
    models = {"MODEL": has("Model", ""), "MEMORY_MODEL": has("MemoryModel", "")}
    for warning in retiring_models.warnings(models):
        yield f"{warning} A stack keeps its model until {ENV_FILE} names another."


def _check_settings() -> None:
    """Each on its own: the template supplies some, and the deployed stack may already have others."""
    from threadkeep.settings import PREFIX, read_settings

    stand_ins = {"public_url": "https://example.com", "webhook_secret": "deployed"}
    read_settings(
        **{name: value for name, value in stand_ins.items() if not os.getenv(PREFIX + name.upper())}
    )
