"""`threadkeep chat`."""

import re
import secrets
import shlex
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from threadkeep.cli.options import DEFAULT_DATA_DIR, DEFAULT_PORT, DEFAULT_USER, DataDir
from threadkeep.errors import Invalid, ThreadkeepError, Unavailable
from threadkeep.text import normal_thread_id

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def chat(
    url: Annotated[
        str | None,
        typer.Argument(envvar="THREADKEEP_URL", help="The API's URL. By default the local server."),
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="THREADKEEP_TOKEN", help="Your JWT. The local server needs none.")
    ] = None,
    thread: Annotated[str | None, typer.Option(help="The thread to continue. By default a new one.")] = None,
    user: Annotated[str, typer.Option(help="Who you are on the local server.")] = DEFAULT_USER,
    graph: Annotated[str | None, typer.Option(help="Which graph answers, if there are several.")] = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Chat with a local or deployed agent, and decide its approvals."""
    import httpx

    from threadkeep.cli.chat_client.api import ApiClient, Problem
    from threadkeep.cli.chat_client.session import ChatSession
    from threadkeep.cli.chat_client.terminal import Terminal, strip_controls
    from threadkeep.local.data_folder import DataFolder

    base_url, local = _address(url or DataFolder(data_dir).last_url() or f"127.0.0.1:{DEFAULT_PORT}")
    bearer = _pasted_token(token) if token else _local_token(local, data_dir, user)
    thread_id = normal_thread_id(f"chat-{secrets.token_hex(4)}" if thread is None else thread)
    terminal = Terminal()
    headers = {"Authorization": f"Bearer {bearer}"}
    # A proxy from the environment cannot reach this machine's loopback.
    with httpx.Client(base_url=base_url, headers=headers, timeout=60, trust_env=not local) as http:
        session = ChatSession(ApiClient(http, terminal.progress), terminal, thread_id, graph)
        try:
            pending = session.open()
        except ThreadkeepError as error:
            advice = "Check the URL."
            if isinstance(error, Unavailable) and local:
                advice = "Start it with `threadkeep dev`, or give its URL."
            elif isinstance(error, Problem) and error.status == 401:
                advice = "Pass a fresh --token." if token else "Pass the --data-dir that `dev` uses."
            raise ThreadkeepError(f"{strip_controls(error.detail)} {advice}") from None
        try:
            session.converse(pending)
        except (EOFError, KeyboardInterrupt):
            terminal.say("")
        except ThreadkeepError as error:
            raise ThreadkeepError(strip_controls(error.detail)) from None
        finally:
            terminal.say(f"To continue, run this command with --thread {shlex.quote(thread_id)}", "dim")
    # A person has read the failure and moved on. A script has only the status.
    if session.failed and not sys.stdin.isatty():
        raise typer.Exit(1)


def _address(given: str) -> tuple[str, bool]:
    """The base URL, and whether it is on this machine."""
    given = given.strip()
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        local = parts.hostname in _LOOPBACK
        if parts.scheme in ("", "http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(scheme=parts.scheme or ("http" if local else "https")).geturl(), local
    except ValueError:
        pass
    raise Invalid(f"{given!r} is not a web address. Write it as https://host or http://127.0.0.1:PORT.")


def _pasted_token(given: str) -> str:
    token = "".join(re.sub(r"(?i)^\s*bearer\s", "", given).split())
    if not re.fullmatch(r"[!-~]+", token):
        raise Invalid("The token has characters that no JWT has. Copy it again, whole.")
    return token


def _local_token(local: bool, data_dir: Path, user: str) -> str:
    from threadkeep.local.data_folder import DataFolder
    from threadkeep.local.tokens import mint
    from threadkeep.settings import get_settings

    if not local:
        raise Invalid("A deployed API needs your token: pass --token, or set THREADKEEP_TOKEN.")
    settings, folder = get_settings(), DataFolder(data_dir)
    if not (settings.jwt_secret or folder.last_url()):
        raise Invalid(
            f"No server has run from {folder.path}. Start `threadkeep dev`, or pass its --data-dir."
        )
    return mint(settings, folder, user)
