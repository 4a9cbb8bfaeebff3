"""`threadkeep check`."""

import logging
from contextlib import nullcontext
from typing import Annotated

import typer

from threadkeep.cli.options import DEFAULT_DATA_DIR, DataDir


def check(
    stack: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check the threads of this deployed stack.")
    ] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Say which waiting threads the code in this folder would strand.

    It looks for a removed graph, node, tool, task or gate, and for a class that no longer loads. It reads
    DATABASE_URL, or else the database of `dev`. It changes nothing and runs no node.
    """
    from threadkeep.cli.diagnostics.installed import check_installed

    check_installed()

    from threadkeep.aws.telemetry import logger
    from threadkeep.cli.checking.databases import local_settings, report_on, stack_settings

    logger.setLevel(logging.CRITICAL)
    with nullcontext(stack_settings(stack)) if stack else local_settings(data_dir) as settings:
        report = report_on(settings, settings.database_wait_seconds)
    print(report)
    if report.strands:
        raise typer.Exit(1)
