"""`threadkeep dev`."""

import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from threadkeep.cli.options import DEFAULT_DATA_DIR, DEFAULT_PORT, DataDir


def dev(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1. 0 takes a free one.")
    ] = DEFAULT_PORT,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Serve the API and run its jobs on this machine.

    Without DATABASE_URL it starts a Postgres of its own. Without OPENAI_API_KEY or OPENAI_BASE_URL a demo
    model answers. A langgraph.json in the current folder replaces the shipped agent.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    print("Starting Threadkeep...")
    with suppress(KeyboardInterrupt):
        from threadkeep.cli.dev_banner import banner
        from threadkeep.local.data_folder import DataFolder
        from threadkeep.local.environment import local_environment

        with local_environment(port, DataFolder(data_dir)) as local:
            from threadkeep.local.server import serving

            with serving(local) as engine:
                print(banner(local, engine.graphs.ids))
                try:
                    while True:
                        signal.pause()
                except KeyboardInterrupt:
                    print("\nStopping. A step in flight may finish first; Ctrl-C again cuts it off.")
    print("Stopped.")
    # Everything is closed. An ordinary exit would still wait for the thread of a node that was cut off.
    sys.stderr.flush()
    os._exit(0)
