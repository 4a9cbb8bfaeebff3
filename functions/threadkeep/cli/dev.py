"""`threadkeep dev`."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from threadkeep.cli.options import DEFAULT_DATA_DIR, DEFAULT_PORT, DataDir

# Taken before `.env` is loaded, so that each reload reads that afresh.
_REAL_ENVIRONMENT = dict(os.environ)
_STOPPING = "\nStopping. A step in flight may finish first; Ctrl-C again cuts it off."


def dev(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1. 0 takes a free one.")
    ] = DEFAULT_PORT,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    reload: Annotated[
        bool, typer.Option(help="Load the project again when its code, langgraph.json or env file changes.")
    ] = True,
    reloaded_by: Annotated[tuple[int, int] | None, typer.Option(hidden=True)] = None,
    auth: Annotated[
        bool,
        typer.Option(help="With --no-auth, a request from this machine needs no token, and is the user dev."),
    ] = True,
) -> None:
    """Serve the API and run its jobs on this machine.

    Without DATABASE_URL it starts a Postgres of its own. Without OPENAI_API_KEY or OPENAI_BASE_URL a demo
    model answers. A langgraph.json in the current folder replaces the shipped agent.
    """
    if reloaded_by:
        _serve_until_replaced(data_dir, auth, *reloaded_by)
    else:
        from threadkeep.cli.diagnostics.installed import check_installed

        check_installed()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        print("Starting Threadkeep...")
        with suppress(KeyboardInterrupt):
            (_serve_and_reload if reload else _serve)(port, data_dir, auth)
        print("Stopped.")
    # Everything is closed. An ordinary exit would still wait for the thread of a node that was cut off.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _serve(port: int, data_dir: Path, auth: bool) -> None:
    from threadkeep.cli.dev_banner import banner
    from threadkeep.local.data_folder import DataFolder
    from threadkeep.local.environment import local_environment

    with local_environment(port, DataFolder(data_dir)) as local:
        from threadkeep.local.server import serving

        with serving(local, auth=auth) as api:
            try:
                print(banner(local, api, sys.argv[0], auth=auth))
                while True:
                    signal.pause()
            except KeyboardInterrupt:
                print(_STOPPING)


def _serve_and_reload(port: int, data_dir: Path, auth: bool) -> None:
    from threadkeep.local.data_folder import DataFolder
    from threadkeep.local.listener import listen, url_of
    from threadkeep.local.reloader import Reloader

    folder = DataFolder(data_dir)
    # -P: a file of the project must not stand in for a library of the same name.
    python = [sys.executable, "-P", "-m", "threadkeep"]
    command = [
        *python,
        "dev",
        "--data-dir",
        str(folder.path),
        "--auth" if auth else "--no-auth",
        "--reloaded-by",
    ]
    with (
        listen(port) as listener,
        folder.serving(url_of(listener)),
        Reloader(command, _REAL_ENVIRONMENT, listener, folder) as reloader,
    ):
        try:
            raise typer.Exit(reloader.run())
        except KeyboardInterrupt:
            if reloader.has_served:
                print(_STOPPING)
                reloader.finish_steps()


def _serve_until_replaced(data_dir: Path, auth: bool, line: int, listener: int) -> None:
    from threadkeep.local.reloaded import Parent

    parent = Parent(line, listener)

    from threadkeep.cli.dev_banner import banner, reload_notice
    from threadkeep.local.data_folder import DataFolder
    from threadkeep.local.environment import environment_around

    with environment_around(parent.listener, DataFolder(data_dir), parent.database_url) as local:
        from threadkeep.local.server import serving

        replaced = False
        with serving(local, is_replaced=lambda: replaced, auth=auth) as api:
            parent.report_serving()
            print(
                reload_notice(local, api)
                if parent.is_reload
                else banner(local, api, parent.program, auth=auth)
            )
            replaced = parent.wait_for_end()
