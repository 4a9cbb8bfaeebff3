"""Writes a value in LangGraph's msgpack format, without the stock serializer's losses.

An object is stored as `[module, name, data]`. What the stock format has no place for follows as one more item, a
map of details. The stock serializer ignores that item, and gives `data` for a class that it does not know, so it
can still read all that is written here.
"""

import dataclasses
import sys
from collections import Counter, defaultdict, deque
from datetime import datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from zoneinfo import ZoneInfo

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_KW_ARGS as KEYWORDS
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_POS_ARGS as ARGUMENTS
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG as ONE_ARGUMENT
from langgraph.store.base import Item
from langgraph.types import Send
from pydantic import BaseModel

from threadkeep.compat.checkpoints import DeltaSnapshot, encode_as_stock
from threadkeep.compat.json_values import is_json
from threadkeep.storage.serialization import messages
from threadkeep.storage.serialization.classes import Name, name_of
from threadkeep.storage.serialization.messages import VALIDATE

# A subclass of one of these is stored as that value, with its attributes.
BUILT_IN = (dict, list, tuple, set, frozenset, deque, str, bytes, bytearray, int, float)
# What a `defaultdict` may make.
FACTORIES = {
    each.__name__: each for each in (dict, list, set, int, float, str, bool, tuple, deque, Counter, Decimal)
}
AS_ARRAY = ("numpy", "asarray")
# Up to this many items, looking at each is as quick as asking whether all are JSON.
FEW = 4

_NATIVE = frozenset({type(None), bool, str, float, bytes})
_NATIVE_INTEGERS = range(-(2**63), 2**64)
_AS_NATIVE: dict[type, Any] = {
    str: str.__str__,
    bytearray: bytes,
    **dict.fromkeys((tuple, set, frozenset, deque), list),
}
_NUMBERS = frozenset({type(None), bool, int, float, Decimal, Fraction})
_OPTIONS = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_REPLACE_SURROGATES


class NotStorable(TypeError):
    def __init__(self, cls: type) -> None:
        self.name = name_of(cls)
        super().__init__(
            f"A `{'.'.join(self.name)}` cannot be stored. Keep plain data, a dataclass or a Pydantic model instead."
        )


def pack(encoded: Any) -> bytes:
    return ormsgpack.packb(encoded, option=_OPTIONS)


def encode(value: Any) -> Any:
    """The value in msgpack's own types."""
    kind = type(value)
    if kind in _NATIVE or (kind is int and value in _NATIVE_INTEGERS):
        return value
    if kind in messages.CLASSES:
        return messages.encoded(value) or _object(value)
    if kind in (list, dict) and len(value) > FEW and is_json(value):
        return value
    if kind is list:
        return [each if type(each) in _NATIVE else encode(each) for each in value]
    if kind is dict:
        return _dictionary(value)
    return _object(value)


def envelope(code: int, name: Name, *parts: Any) -> ormsgpack.Ext:
    return ormsgpack.Ext(code, pack([*name, *parts]))


def lost(name: Name, shown: Any) -> ormsgpack.Ext:
    """Stands for a value that could not be stored. Readers get `shown`; a run that needs the value stops."""
    return envelope(ONE_ARGUMENT, name, shown, {"lost": True})


def built_in_base(error: type) -> Any:
    return next(
        each for each in error.__mro__ if each.__module__ == "builtins" and issubclass(each, BaseException)
    )


def _dictionary(value: dict[Any, Any]) -> Any:
    if all(type(key) is str or _is_native_key(key) for key in value):
        return {key: each if type(each) in _NATIVE else encode(each) for key, each in value.items()}
    # msgpack would turn a date, a UUID or an enum into text, so the real keys go beside their labels.
    labels = [key.value if isinstance(key, Enum) else key for key in value]
    labels = [each if _is_native_key(each) else str.__str__(str(each)) for each in labels]
    if len(set(labels)) < len(labels):
        labels = list(range(len(labels)))
    labelled = dict(zip(labels, encode([*value.values()]), strict=True))
    return envelope(ONE_ARGUMENT, name_of(dict), labelled, {"keys": encode([*value])})


def _is_native_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_native_key, key))
    return type(key) in _NATIVE or (type(key) is int and key in _NATIVE_INTEGERS)


def _object(value: Any) -> Any:
    name = name_of(type(value))
    if isinstance(value, BaseModel):
        return _model(value, name)
    if isinstance(value, DeltaSnapshot):
        return ormsgpack.Ext(jsonplus.EXT_DELTA_SNAPSHOT, pack(encode(value.value)))
    if isinstance(value, Enum):
        return envelope(ONE_ARGUMENT, name, encode(value.value))
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        return _numpy(numpy, value, name)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return envelope(KEYWORDS, name, encode(dict(value._asdict())))
    if isinstance(value, BUILT_IN):
        return _built_in(value, name)
    if isinstance(value, BaseException):
        arguments = built_in_base(type(value)).__reduce__(value)[1]
        return _with_attributes(value, name, repr(value), args=[*arguments])
    if isinstance(value, Send):
        timeout = [] if value.timeout is None else [value.timeout]
        return envelope(ARGUMENTS, name, encode([value.node, value.arg, *timeout]))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _dataclass(value, name)
    return _other(value, name)


def _dataclass(value: Any, name: Name) -> ormsgpack.Ext:
    declared = dataclasses.fields(value)
    unset = {
        each.name
        for each in declared
        if "stored_if_set" in each.metadata and getattr(value, each.name) == each.default
    }
    fields = {each.name: getattr(value, each.name) for each in declared if each.name not in unset}
    if name[0] == "langgraph.types":
        return envelope(KEYWORDS, name, encode(fields))
    others = {
        key: each for key, each in getattr(value, "__dict__", {}).items() if key not in {*fields, *unset}
    }
    numbers = _numbers_in(others)
    details = {"attributes": numbers, "whole": len(numbers) == len(others)}
    return envelope(KEYWORDS, name, encode(fields), details)


def _model(model: BaseModel, name: Name) -> ormsgpack.Ext:
    """Field by field. `model_dump` would make a dict of each object inside, which only a typed field undoes."""
    declared = type(model).model_fields
    fields = {key: each for key, each in vars(model).items() if key in declared and not declared[key].exclude}
    data, dumped = {}, []
    for key, each in (fields | (model.model_extra or {})).items():
        try:
            data[key] = encode(each)
        except NotStorable:
            # The model's own serializers and validators may know what to do with it.
            dump = model.model_dump(include={key}, by_alias=False, round_trip=True)
            if not (isinstance(dump, dict) and key in dump):
                return envelope(jsonplus.EXT_PYDANTIC_V2, name, encode(model.model_dump()), VALIDATE)
            data[key] = encode(dump[key])
            dumped.append(key)
    if isinstance(model, BaseMessage) and name[0].startswith("langchain_core."):
        return envelope(jsonplus.EXT_PYDANTIC_V2, name, data, VALIDATE)
    details = {
        "unset": [key for key in fields if key not in model.model_fields_set],
        "dumped": dumped,
        "attributes": _numbers_in(model.__pydantic_private__ or {}),
    }
    details = {key: each for key, each in details.items() if each}
    return envelope(jsonplus.EXT_PYDANTIC_V2, name, data, VALIDATE, details)


def _numbers_in(attributes: dict[str, Any]) -> dict[str, Any]:
    """Attributes that are not fields are where clients and secrets are kept. Flags and amounts are neither."""
    return {key: encode(each) for key, each in attributes.items() if type(each) in _NUMBERS}


def _built_in(value: Any, name: Name) -> ormsgpack.Ext:
    base = next(each for each in BUILT_IN if isinstance(value, each))
    if type(value) is int:
        return envelope(ONE_ARGUMENT, name, str(value))
    data = _AS_NATIVE.get(base, base)(value)
    details: dict[str, Any] = {}
    if isinstance(value, deque) and value.maxlen is not None:
        details["maxlen"] = value.maxlen
    if isinstance(value, defaultdict) and (factory := value.default_factory):
        if factory not in FACTORIES.values():
            return lost(name, encode(data))
        details["factory"] = factory.__name__
    return _with_attributes(value, name, encode(data), **details)


def _with_attributes(value: Any, name: Name, data: Any, **details: Any) -> ormsgpack.Ext:
    if attributes := getattr(value, "__dict__", None):
        details["attributes"] = attributes
    try:
        return envelope(ONE_ARGUMENT, name, data, *([encode(details)] if details else []))
    except (NotStorable, RecursionError):
        return lost(name, data)


def _numpy(numpy: Any, value: Any, name: Name) -> ormsgpack.Ext:
    array = numpy.asarray(value)
    if isinstance(value, numpy.generic):
        shown = item if _is_native_key(item := value.item()) else str(value)
        return envelope(ONE_ARGUMENT, AS_ARRAY, shown, {"scalar": encode(array)})
    if type(value) is not numpy.ndarray:
        return lost(name, encode(array))
    if array.dtype.names or array.dtype.hasobject:
        dtype = numpy.lib.format.dtype_to_descr(array.dtype) if array.dtype.kind != "T" else "T"
        details = {"dtype": encode(dtype), "shape": list(array.shape)}
        return envelope(ONE_ARGUMENT, AS_ARRAY, encode(array.ravel().tolist()), details)
    return ormsgpack.Ext(jsonplus.EXT_NUMPY_ARRAY, pack([array.dtype.str, array.shape, "C", array.tobytes()]))


def _other(value: Any, name: Name) -> Any:
    if isinstance(value, Fraction | complex) or name[0] == "pydantic.networks":
        return envelope(ONE_ARGUMENT, name, str(value))
    if isinstance(value, memoryview):
        return envelope(ONE_ARGUMENT, name, value.tobytes())
    if isinstance(value, PurePath):
        return envelope(ARGUMENTS, name, value.parts)
    if isinstance(value, range):
        return envelope(ARGUMENTS, name, encode([value.start, value.stop, value.step]))
    if isinstance(value, SimpleNamespace):
        return envelope(KEYWORDS, name, encode(vars(value)))
    if isinstance(value, Item):
        return envelope(KEYWORDS, name, encode({key: getattr(value, key) for key in value.dict()}))
    if hasattr(type(value), "__fields_set__"):
        return envelope(jsonplus.EXT_PYDANTIC_V1, name, encode(dict(value)))
    if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key:
        details = {"zone": value.tzinfo.key, "fold": value.fold}
        return envelope(jsonplus.EXT_METHOD_SINGLE_ARG, name, value.isoformat(), "fromisoformat", details)
    try:
        return encode_as_stock(value)
    except TypeError:
        raise NotStorable(type(value)) from None
