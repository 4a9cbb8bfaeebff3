"""Reads what `encoding`, or the stock serializer, wrote. Notes each value that does not come back as it was."""

import dataclasses
from collections import OrderedDict, defaultdict, deque
from datetime import datetime
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send
from pydantic import BaseModel

from threadkeep.errors import CodeMissing, Conflict
from threadkeep.storage.serialization import classes, flat_decisions
from threadkeep.storage.serialization.classes import Declared, Name
from threadkeep.storage.serialization.encoding import BUILT_IN, FACTORIES, pack

Details = dict[str, Any] | None

_CODE = "value_not_restored"
_REPLACE = "Input or a state update that replaces the value lets the thread go on."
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
        if code == jsonplus.EXT_DELTA_SNAPSHOT:
            return _DeltaSnapshot(self.decode(data))
        earlier = len(self.faults)
        parts = self._unpack(data)
        if code == jsonplus.EXT_NUMPY_ARRAY:
            parts = ["numpy", "asarray", parts[3], {"layout": parts[:3]}]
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
            elif name == ("numpy", "asarray"):
                return _array(stored, details or {})
            elif cls := classes.find(self._declared, name):
                return _rebuilt(cls, code, stored, details)
            else:
                self.faults.append(_not_allowed(name))
        except Exception as error:
            self.faults.append(_changed(name, error))
        return stored


def _without_provider_fields(message: bytes) -> bytes:
    fields = ormsgpack.unpackb(message, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)[2]
    return pack([each for name, each in fields.items() if name not in _PROVIDER_FIELDS])


def _rebuilt(cls: Any, code: int, stored: Any, details: Details) -> Any:
    if code in (jsonplus.EXT_PYDANTIC_V1, jsonplus.EXT_PYDANTIC_V2):
        return _model(cls, stored, details) if issubclass(cls, BaseModel) else cls(**stored)
    if code == jsonplus.EXT_CONSTRUCTOR_KW_ARGS:
        return _dataclass(cls, stored, details) if dataclasses.is_dataclass(cls) else cls(**stored)
    if code == jsonplus.EXT_CONSTRUCTOR_POS_ARGS:
        return jsonplus._send_from_args(stored) if cls is Send else cls(*stored)
    if code == jsonplus.EXT_METHOD_SINGLE_ARG:
        moment: datetime = cls.fromisoformat(stored)
        return moment.replace(tzinfo=ZoneInfo(details["zone"]), fold=details["fold"]) if details else moment
    if issubclass(cls, Enum) or not issubclass(cls, (*BUILT_IN, BaseException)):
        return cls(stored)
    details = details or {}
    if issubclass(cls, BaseException):
        # An exception's own `__init__` may take other arguments than those that it keeps.
        value = cls(*details["args"]) if cls.__module__ == "builtins" else cls.__new__(cls, *details["args"])
    else:
        value = _built_in(cls, stored, details)
    if "attributes" in details:
        vars(value).update(details["attributes"])
    return value


def _model(cls: type[BaseModel], fields: Any, details: Details) -> BaseModel:
    """Validators have had their say once, and a second run could change the value. They run only if they must."""
    declared = {name for name, field in cls.model_fields.items() if not field.exclude}
    open_ended = cls.model_config.get("extra") == "allow"
    if details is not None and (declared <= fields.keys() if open_ended else declared == fields.keys()):
        model = cls.model_construct(_fields_set=fields.keys() - details["unset"], **fields)
        vars(model).update((name, fields[name]) for name in declared)
        return model
    if isinstance(fields, dict) and cls.model_computed_fields:
        fields = {name: each for name, each in fields.items() if name not in cls.model_computed_fields}
    try:
        return cls.model_validate(fields, by_name=True)
    except Exception:
        # A message may have been changed since it was validated. Any other dict may be a flattened object.
        if issubclass(cls, BaseMessage) or not any(isinstance(each, dict | list) for each in fields.values()):
            return cls.model_construct(**fields)
        raise


def _dataclass(cls: Any, fields: dict[str, Any], details: Details) -> Any:
    declared = {each.name: each.init for each in dataclasses.fields(cls)}
    if details is not None and declared.keys() == fields.keys():
        value = object.__new__(cls)
    else:
        value = cls(**{name: each for name, each in fields.items() if declared.get(name, True)})
    # Whatever `__post_init__` has made of them.
    for name in declared.keys() & fields.keys():
        object.__setattr__(value, name, fields[name])
    return value


def _built_in(cls: Any, stored: Any, details: dict[str, Any]) -> Any:
    """Through the built-in's constructor, since a subclass's own may take anything."""
    base: Any = next(each for each in (OrderedDict, defaultdict, *BUILT_IN) if issubclass(cls, each))
    arguments = [stored]
    if "keys" in details:
        arguments = [zip(details["keys"], stored.values(), strict=True)]
    elif base is defaultdict:
        arguments = [FACTORIES.get(details.get("factory", "")), stored]
    elif base is deque:
        arguments = [stored, details.get("maxlen")]
    elif base in (set, frozenset):
        arguments = [_hashable(stored)]
    value = base.__new__(cls, *arguments)
    if base.__init__ is not object.__init__:
        base.__init__(value, *arguments)
    return value


def _hashable(stored: Any) -> Any:
    """The stock serializer stores a tuple as a list."""
    return tuple(map(_hashable, stored)) if type(stored) is list else stored


def _array(stored: Any, details: dict[str, Any]) -> Any:
    import numpy

    if "scalar" in details:
        return details["scalar"][()]
    if "layout" in details:
        dtype, shape, order = details["layout"]
        # Over bytes, the array would be read-only.
        return numpy.frombuffer(bytearray(stored), dtype).reshape(shape, order=order)
    array = numpy.empty(len(stored), numpy.lib.format.descr_to_dtype(details["dtype"]))
    for index, item in enumerate(stored):
        array[index] = item
    return array.reshape(details["shape"])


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
