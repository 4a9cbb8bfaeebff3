"""The Threadkeep that is imported into: the one of DATABASE_URL, or else that of `threadkeep dev`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from threadkeep.engine.engine import Engine
from threadkeep.errors import Misconfigured, ThreadkeepError
from threadkeep.graphs.config_file import CONFIG
from threadkeep.identity import Caller
from threadkeep.local.data_folder import DataFolder
from threadkeep.local.demo.endpoint import running_demo_model
from threadkeep.local.environment import adopt_model_of
from threadkeep.local.mailbox import SENDER
from threadkeep.local.postgres import running_postgres, url_of_running
from threadkeep.settings import get_settings
from threadkeep.storage.schema import migrate
from threadkeep.storage.store import ScopedStore


def store_of(engine: Engine, caller: Caller) -> ScopedStore:
    """The Store as a graph of this caller has it, with the project's index."""
    return ScopedStore(engine.db, caller, embedder=engine.embedder, shared=True)


@contextmanager
def open_target(folder: DataFolder) -> Iterator[Engine]:
    with ExitStack() as stack:
        if Path(CONFIG).is_file():
            _supply(THREADKEEP_CONFIG=CONFIG)
        if config := get_settings().config:
            adopt_model_of(config)
        given = get_settings()
        if not (given.database_url.strip() or given.database_secret):
            # What `dev` supplies: the graphs may need a model to load, and --notify a sender.
            _supply(DATABASE_URL=_postgres_of_dev(stack, folder))
            if not (given.openai_api_key.strip() or given.openai_base_url):
                _supply(OPENAI_BASE_URL=stack.enter_context(running_demo_model()), OPENAI_API_KEY="demo")
            _supply(
                THREADKEEP_MAIL_FROM=SENDER, THREADKEEP_PUBLIC_URL=folder.last_url() or "http://127.0.0.1"
            )
            migrate(get_settings())
        engine = Engine(get_settings())
        with closing(engine.db):
            _require_same_embeddings(engine)
            yield engine


def _require_same_embeddings(engine: Engine) -> None:
    """Vectors of another model would be stored without a fault, and match nothing."""
    ours = engine.settings.embedding_model
    if ours and engine.db.row("SELECT name FROM threadkeep.embedding_model") != {"name": ours}:
        raise Misconfigured(
            f"THREADKEEP_EMBEDDING_MODEL is {ours}, which is not the target's. Use the target's settings."
        )


def _postgres_of_dev(stack: ExitStack, folder: DataFolder) -> str:
    # This makes the folder as `dev` does, hidden from git.
    folder.signing_secret()
    try:
        return stack.enter_context(running_postgres(folder.path)).url
    except ThreadkeepError as error:
        if error.code != "data_dir_in_use":
            raise
        return url_of_running(folder.path)


def _supply(**variables: str) -> None:
    os.environ.update(
        {name: value for name, value in variables.items() if not os.environ.get(name, "").strip()}
    )
    get_settings.cache_clear()
