"""Reads what `encoding`, or the stock serializer, wrote. Notes each value that does not come back as it was."""

from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde import jsonplus

from threadkeep.compat.checkpoints import DeltaSnapshot
from threadkeep.errors import CodeMissing, Conflict
from threadkeep.storage.serialization import classes, flat_decisions, messages
from threadkeep.storage.serialization.classes import Declared, Name
from threadkeep.storage.serialization.encoding import AS_ARRAY, pack
from threadkeep.storage.serialization.rebuilding import Details, rebuild, rebuild_array

_CODE = "value_not_restored"
_REPLACE = "A value in the state can be replaced, by input or by a state update."
# A provider's client fills these with objects of its own, which LangChain treats as plain data.
_PROVIDER_FIELDS = ("additional_kwargs", "response_metadata", "usage_metadata")


class Decoder:
    """For one stored value. An object that cannot be rebuilt comes as its plain data, and adds to `faults`."""

    def __init__(self, declared: frozenset[Declared], *, with_flat_decisions: bool) -> None:
        self._declared, self._with_flat_decisions = declared, with_flat_decisions
        self.faults: list[Conflict] = []

    def decode(self, data: bytes) -> Any:
        value = self._unpack(data)
        return flat_decisions.revived(value) if self._with_flat_decisions else value

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def _extension(self, code: int, data: bytes) -> Any:
        may_be_usual = code == jsonplus.EXT_PYDANTIC_V2 and not self._with_flat_decisions
        if may_be_usual and (message := messages.rebuilt(data)):
            return message
        if code == jsonplus.EXT_DELTA_SNAPSHOT:
            return DeltaSnapshot(self.decode(data))
        earlier = len(self.faults)
        parts = self._unpack(data)
        if code == jsonplus.EXT_NUMPY_ARRAY:
            parts = [*AS_ARRAY, parts[3], {"layout": parts[:3]}]
        module, qualified, stored, *rest = parts
        name, details = (module, qualified), rest[-1] if rest and isinstance(rest[-1], dict) else None
        if name == flat_decisions.NOT_FLATTENED:
            return stored
        if self._with_flat_decisions:
            stored = flat_decisions.revived_within(stored)
        value = self._object(code, name, stored, details)
        if len(self.faults) > earlier and isinstance(value, BaseMessage):
            del self.faults[earlier:]
            self._unpack(_without_provider_fields(data))
        return value

    def _object(self, code: int, name: Name, stored: Any, details: Details) -> Any:
        try:
            if details and details.get("lost"):
                self.faults.append(_lost(name))
            elif name == AS_ARRAY:
                return rebuild_array(stored, details or {})
            elif cls := classes.find(self._declared, name):
                return rebuild(cls, code, stored, details)
            else:
                self.faults.append(_not_allowed(name))
        except Exception as error:
            self.faults.append(_changed(name, error))
        return stored


def _without_provider_fields(message: bytes) -> bytes:
    fields = ormsgpack.unpackb(message, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)[2]
    return pack([each for name, each in fields.items() if name not in _PROVIDER_FIELDS])


def _not_allowed(name: Name) -> Conflict:
    start = f"A stored value is a `{'.'.join(name)}`"
    declare = (
        f"Declare it with `threadkeep.storable({name[1].rpartition('<locals>.')[2]})`, or name it in the "
        "graph's state. Once that is deployed, run with no input."
    )
    if classes.is_absent(name):
        return CodeMissing(f"{start}, a class that this code does not have. {declare}", code=_CODE)
    return Conflict(
        f"{start}, which the graph has not declared, so it was not rebuilt. {declare}", code=_CODE
    )


def _lost(name: Name) -> Conflict:
    return Conflict(
        f"A value was a `{'.'.join(name)}`, which could not be stored whole. Keep plain data, a dataclass or a "
        f"Pydantic model in its place. {_REPLACE}",
        code=_CODE,
    )


def _changed(name: Name, error: Exception) -> Conflict:
    """The error's text could quote the value."""
    return CodeMissing(
        f"A stored `{'.'.join(name)}` does not fit that class as it is now ({type(error).__name__}). "
        f"Give new fields a default, and keep the old ones. {_REPLACE}",
        code=_CODE,
    )
