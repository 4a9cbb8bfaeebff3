"""The keys `store` and `checkpointer` of `langgraph.json`. Reading them imports none of the project's code."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from threadkeep.graphs.config_file import ConfigFile
from threadkeep.settings import Settings
from threadkeep.storage import schema

MAX_MINUTES = 100 * 365 * 24 * 60

Minutes = Annotated[float, Field(gt=0, le=MAX_MINUTES)]
Text = Annotated[str, Field(pattern=r"\S")]


def _listed_only(value: Any) -> Any:
    return None if isinstance(value, bool) else value


# Each is the parts of a module's name, and then a class.
ClassNames = Annotated[list[Annotated[list[Text], Field(min_length=2)]] | None, BeforeValidator(_listed_only)]


class Keys(BaseModel):
    """A key that we do not know is kept, so that the warning at start can name it."""

    model_config = ConfigDict(extra="allow", strict=True, defer_build=True)

    def unknown(self, path: str) -> list[str]:
        found = [f"{path}.{name}" for name, value in (self.model_extra or {}).items() if value is not None]
        for name, value in self:
            found += value.unknown(f"{path}.{name}") if isinstance(value, Keys) else []
        return found


class IndexKeys(Keys):
    embed: Text
    dims: int = Field(ge=1, le=16000)
    fields: list[Text] | None = None

    @property
    def name(self) -> str:
        """Stored with each item's vectors. Those of another name are never compared, and are made anew."""
        return f"{self.embed.strip()} {self.dims}"


class ItemTtlKeys(Keys):
    default_ttl: Minutes | None = None
    refresh_on_read: bool = True
    # No read shows an expired item, so it makes no difference which sweep deletes it.
    sweep_interval_minutes: Minutes | None = None


class StoreKeys(Keys):
    index: Annotated[IndexKeys | None, BeforeValidator(lambda value: None if value == {} else value)] = None
    ttl: ItemTtlKeys | None = None


class ThreadTtlKeys(Keys):
    strategy: Literal["delete", "keep_latest"] = "delete"
    default_ttl: Minutes | None = None
    sweep_interval_minutes: Minutes | None = None
    sweep_limit: Annotated[int, Field(ge=1)] | None = None


class SerdeKeys(Keys):
    allowed_msgpack_modules: ClassNames = None
    allowed_json_modules: ClassNames = None
    pickle_fallback: bool = False


class CheckpointerKeys(Keys):
    backend: str = "default"
    ttl: ThreadTtlKeys | None = None
    serde: SerdeKeys | None = None


def store_keys(settings: Settings) -> StoreKeys:
    return ConfigFile.read(settings.config).parse("store", StoreKeys) if settings.config else StoreKeys()


def thread_ttl_keys(settings: Settings) -> ThreadTtlKeys:
    if settings.config is None:
        return ThreadTtlKeys()
    return ConfigFile.read(settings.config).parse("checkpointer.ttl", ThreadTtlKeys)


def migrate(settings: Settings) -> list[str]:
    """`schema.migrate`, with what the project's keys need."""
    return schema.migrate(settings, project_index=store_keys(settings).index is not None)
