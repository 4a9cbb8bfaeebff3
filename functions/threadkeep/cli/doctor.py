"""`threadkeep doctor`."""

import logging
import os
from typing import Annotated

import typer

from threadkeep.cli.diagnostics.failures import explain
from threadkeep.errors import Misconfigured


def doctor(
    stack: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Check this deployed stack's settings, not the local ones."),
    ] = None,
) -> None:
    """Check the database, pgvector, schema, model, embeddings, queue and sender, and say how to fix each.

    It changes nothing and sends no mail. It makes one short call to each model.
    """
    from threadkeep.aws.telemetry import logger
    from threadkeep.cli.diagnostics.checks import CHECKS, NEED_THE_DATABASE, Caution, Skipped
    from threadkeep.settings import get_settings

    logger.setLevel(logging.CRITICAL)
    private = adopt_settings_of(stack) if stack else False
    settings, failed = get_settings(), []
    for name, check in CHECKS.items():
        try:
            if private and name in ("database", *NEED_THE_DATABASE):
                raise Skipped("in a VPC, out of reach from here; each deploy's migration checks it")
            if "database" in failed and name in NEED_THE_DATABASE:
                raise Skipped("needs the database")
            verdict, finding = "ok", check(settings)
        except Skipped as reason:
            verdict, finding = "skip", str(reason)
        except Caution as reason:
            verdict, finding = "warn", str(reason)
        except Exception as error:
            verdict, finding = "FAIL", explain(error)
            failed.append(name)
        print(f"{verdict:5} {name:11}", finding.replace("\n", "\n" + " " * 18))
    if failed:
        raise typer.Exit(1)


def adopt_settings_of(name: str) -> bool:
    """Returns whether the stack's database is in a VPC."""
    from threadkeep.aws import account
    from threadkeep.cli.deployment.model_access import KEYS
    from threadkeep.settings import PREFIX, get_settings

    stack = account.find_stack(name)
    if stack is None or "WorkerFunctionName" not in stack.outputs:
        raise Misconfigured(f"There is no Threadkeep stack {name} in {account.region()}.")
    deployed = account.function_environment(stack.outputs["WorkerFunctionName"])
    local = (PREFIX, "OPENAI_", "DATABASE_URL", *KEYS)
    for variable in [each for each in os.environ if each.startswith(local)]:
        del os.environ[variable]
    os.environ.update(deployed)
    get_settings.cache_clear()
    return bool(stack.parameters.get("DatabaseStack") or stack.parameters.get("SubnetIds"))
