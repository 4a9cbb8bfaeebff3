"""What the keys `store`, `checkpointer` and `webhooks` of `langgraph.json` mean for a process that serves graphs."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from langgraph.store.base import TTLConfig

from threadkeep.aws.telemetry import logger
from threadkeep.runs.thread_ttl import ThreadTtl
from threadkeep.settings import Settings
from threadkeep.storage.serialization.classes import holds_data
from threadkeep.storage.store_items import StoreIndex

if TYPE_CHECKING:
    from threadkeep.channels.webhook_policy import WebhookPolicy
    from threadkeep.graphs.config_file import ConfigFile
    from threadkeep.graphs.storage_keys import SerdeKeys


@dataclass(frozen=True)
class ProjectKeys:
    index: StoreIndex | None = None
    item_ttl: TTLConfig | None = None
    # For each new thread.
    thread_ttl: ThreadTtl | None = None
    classes: frozenset[type] = frozenset()
    # None: a run may not name a webhook.
    webhooks: "WebhookPolicy | None" = None
    # A run may name any webhook, and none is called.
    webhooks_disabled: bool = False

    @classmethod
    def load(cls, config: "ConfigFile | None", settings: Settings) -> "ProjectKeys":
        """Call it after the graphs have loaded, and with them the project's variables and folders."""
        if config is None:
            return cls()
        given = any(config.keys.get(key) is not None for key in ("store", "checkpointer", "webhooks"))
        return _load(config, settings) if given or "disable_webhooks" in config.section("http") else cls()


def _load(config: "ConfigFile", settings: Settings) -> ProjectKeys:
    # Imported here, which spares the cold start of a project that has none of these keys.
    from threadkeep.graphs import webhook_keys
    from threadkeep.graphs.storage_keys import CheckpointerKeys, StoreKeys
    from threadkeep.graphs.store_index import load_index

    store, saver = config.parse("store", StoreKeys), config.parse("checkpointer", CheckpointerKeys)
    hooks = config.parse("webhooks", webhook_keys.WebhookKeys)
    disabled = config.parse("http", webhook_keys.HttpKeys).disable_webhooks
    classes, unknown_classes = _classes(saver.serde)
    ignored = [*store.unknown("store"), *saver.unknown("checkpointer"), *hooks.unknown("webhooks")]
    ignored += ["checkpointer.backend"] if saver.backend != "default" else []
    # True lets stored bytes name any code to run.
    ignored += [
        f"checkpointer.serde.{key}"
        for key, value in config.section("checkpointer.serde").items()
        if value is True
    ]
    if ignored:
        logger.warning(
            f"{config.path}: Threadkeep keeps checkpoints and Store items in its own Postgres, rebuilds only known "
            f"classes, and does not honour these keys: {', '.join(ignored)}"
        )
    if unknown_classes:
        # Not an error: LangGraph's server gives a graph's file another module name than we do.
        logger.warning(
            f"{config.path}: `checkpointer.serde` names no class of data: {', '.join(unknown_classes)}"
        )
    items, threads = store.ttl, saver.ttl
    calls_webhooks = config.keys.get("webhooks") is not None and not disabled
    return ProjectKeys(
        load_index(config, store.index, settings) if store.index else None,
        TTLConfig(default_ttl=items.default_ttl, refresh_on_read=items.refresh_on_read) if items else None,
        ThreadTtl(threads.default_ttl, threads.strategy) if threads and threads.default_ttl else None,
        classes,
        webhook_keys.policy(config, hooks, settings) if calls_webhooks else None,
        disabled,
    )


def _classes(serde: "SerdeKeys | None") -> tuple[frozenset[type], list[str]]:
    """Those that it lists, and the names that lead to none."""
    found, unknown = set(), []
    listed = [*(serde.allowed_msgpack_modules or []), *(serde.allowed_json_modules or [])] if serde else []
    for *module, name in listed:
        try:
            cls = getattr(import_module(".".join(module)), name)
        except (ImportError, AttributeError, TypeError):
            cls = None
        if holds_data(cls):
            found.add(cls)
        else:
            unknown.append(".".join([*module, name]))
    return frozenset(found), unknown
