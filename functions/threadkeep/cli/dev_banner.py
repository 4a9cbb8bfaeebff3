"""What `dev` prints once it is serving."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from psycopg.conninfo import conninfo_to_dict

from threadkeep.cli.options import DEFAULT_DATA_DIR, DEFAULT_USER
from threadkeep.http.app import App
from threadkeep.local.environment import LocalEnvironment
from threadkeep.local.tokens import mint, uses_identity_provider
from threadkeep.models.names import OPENAI, split_name
from threadkeep.storage.address import conninfo


def banner(local: LocalEnvironment, api: App, started_as: str, *, auth: bool = True) -> str:
    settings = local.settings
    facts = {
        "Graphs": f"{', '.join(api.state.engine.graphs.ids)} ({settings.config or 'shipped with Threadkeep'})",
        "Model": _model(local),
        "Database": _database(local),
    }
    if local.mailbox:
        facts["Mail"] = f"kept at {local.url}/mailbox"
    elif settings.mail_from:
        facts["Mail"] = f"really sent through SES, from {settings.mail_from}"
    if settings.transfer_url:
        facts["Transfers"] = f"really sent, to {_host(settings.transfer_url)}"
    if settings.queue_url:
        facts["Jobs"] = f"left to the worker that reads {settings.queue_url}"
    if api.front and (own := api.front.options).app:
        need = (
            "need a token"
            if own.enable_custom_route_auth
            else "need no token, unless `enable_custom_route_auth` is set"
        )
        facts["Routes"] = f"those of {own.app} {need}"
    token = "$THREADKEEP_TOKEN"
    if not auth:
        facts["Token"] = f"none needed. Any program on this machine is the operator {DEFAULT_USER}"
    elif api.own_sign_in:
        facts["Token"] = "your `@auth.authenticate` decides. Set THREADKEEP_TOKEN to one that it takes"
    elif uses_identity_provider(settings):
        facts["Token"] = "get one from your identity provider, and set THREADKEEP_TOKEN to it"
    else:
        token = facts["Token"] = mint(settings, local.folder, DEFAULT_USER)
    question = "Hello" if settings.config else "Transfer 300 to 张三"
    body = json.dumps({"question": question}, ensure_ascii=False)
    header = f' -H "Authorization: Bearer {token}"' if auth else ""
    direct = " --noproxy 127.0.0.1" if {"http", "all"} & getproxies().keys() else ""
    return "\n".join(
        [
            f"\nThreadkeep is serving at {local.url}\n",
            *(f"  {name:<10}{fact}" for name, fact in facts.items()),
            f"\nOpen the console in a browser:\n\n  {local.url}",
            "\nOr, in another terminal, ask:\n",
            f"  curl{direct} {local.url}/chat/ask -d {shlex.quote(body)}{header}",
            f"\nor chat:\n\n  {_chat_command(local, started_as)}",
            "\nCtrl-C stops the server. Threads and approvals are kept.",
        ]
    )


def reload_notice(local: LocalEnvironment, api: App) -> str:
    return f"Reloaded. Graphs: {', '.join(api.state.engine.graphs.ids)}. Model: {_model(local)}"


def _model(local: LocalEnvironment) -> str:
    if split_name(local.settings.model)[0] != OPENAI:
        return local.settings.model
    if local.demo_model:
        return "DEMO, a few fixed rules. Set OPENAI_API_KEY or OPENAI_BASE_URL for a real model."
    return f"{local.settings.model} at {_host(local.settings.openai_base_url) or 'OpenAI'}"


def _database(local: LocalEnvironment) -> str:
    if local.own_postgres:
        return f"Postgres in {local.folder.path}. Set DATABASE_URL to use your own."
    parts = conninfo_to_dict(conninfo(local.settings.database_url, secret=local.settings.database_secret))
    return " ".join(f"{key}={parts[key]}" for key in ("host", "port", "dbname") if key in parts)


def _host(url: str) -> str:
    """The rest of a URL may hold a secret."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _chat_command(local: LocalEnvironment, started_as: str) -> str:
    """As it must be typed here: under `make dev`, the command is not on the PATH."""
    program = [started_as]
    if started_as.endswith("__main__.py"):
        program = [sys.executable, "-m", "threadkeep"]
    elif shutil.which("threadkeep") == started_as:
        program = ["threadkeep"]
    elsewhere = local.folder.path != Path.cwd() / DEFAULT_DATA_DIR
    return shlex.join([*program, "chat", *(["--data-dir", str(local.folder.path)] if elsewhere else [])])
