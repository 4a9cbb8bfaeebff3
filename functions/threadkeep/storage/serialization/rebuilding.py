"""Makes an object of an allowed class from its stored data, running as little of the class's own code as it can."""

import copy
import dataclasses
from collections import OrderedDict, defaultdict, deque
from datetime import datetime
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

from langgraph.checkpoint.serde import jsonplus
from langgraph.types import Interrupt, Send
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from threadkeep.storage.serialization.classes import named_in
from threadkeep.storage.serialization.encoding import BUILT_IN, FACTORIES, built_in_base

# None for what the stock serializer wrote.
Details = dict[str, Any] | None


def rebuild(cls: Any, code: int, stored: Any, details: Details) -> Any:
    if code in (jsonplus.EXT_PYDANTIC_V1, jsonplus.EXT_PYDANTIC_V2):
        return _model(cls, stored, details) if issubclass(cls, BaseModel) else cls(**stored)
    if code == jsonplus.EXT_CONSTRUCTOR_KW_ARGS:
        if getattr(cls, "_fields", None) == tuple(stored):
            return tuple.__new__(cls, stored.values())
        if cls is Interrupt and details is None:
            # Before LangGraph 0.6 it had other fields, from which its constructor makes the id.
            return cls(**stored)
        return _dataclass(cls, stored, details) if dataclasses.is_dataclass(cls) else cls(**stored)
    if code == jsonplus.EXT_CONSTRUCTOR_POS_ARGS:
        return Send(*stored[:2], timeout=stored[2]) if cls is Send and len(stored) > 2 else cls(*stored)
    if code == jsonplus.EXT_METHOD_SINGLE_ARG:
        moment: datetime = cls.fromisoformat(stored)
        return moment.replace(tzinfo=ZoneInfo(details["zone"]), fold=details["fold"]) if details else moment
    if issubclass(cls, Enum) or not issubclass(cls, (*BUILT_IN, BaseException)):
        return cls(stored)
    details = details or {}
    if issubclass(cls, BaseException):
        # An exception's own `__init__` may take other arguments than those that it keeps.
        value = cls.__new__(cls, *details["args"])
        built_in_base(cls).__init__(value, *details["args"])
    else:
        value = _built_in(cls, stored, details)
    if "attributes" in details:
        vars(value).update(details["attributes"])
    return value


def _model(cls: type[BaseModel], fields: Any, details: Details) -> BaseModel:
    """Validators have had their say, and may change a value again. They run only to supply what is not stored."""
    if details is None:
        return _validated(cls, fields)
    declared = cls.model_fields.keys()
    is_open = cls.model_config.get("extra") == "allow"
    stored = {name for name, field in cls.model_fields.items() if not field.exclude}
    if not (stored <= fields.keys() if is_open else stored == fields.keys()):
        return _validated(cls, fields)
    if cls.__pydantic_post_init__ or stored != declared or "dumped" in details:
        model = _validated(cls, copy.deepcopy(fields))
    else:
        model = cls.__new__(cls)
        extra = {name: each for name, each in fields.items() if name not in declared} if is_open else None
        empty: dict[str, Any] = {"__dict__": {}, "__pydantic_fields_set__": set()}
        model.__setstate__({**empty, "__pydantic_private__": None, "__pydantic_extra__": extra})
    as_stored = stored.difference(details.get("dumped", ()))
    vars(model).update((name, fields[name]) for name in declared if name in as_stored)
    model.__pydantic_fields_set__ = fields.keys() - details.get("unset", ())
    (model.__pydantic_private__ or {}).update(details.get("attributes", {}))
    return model


def _validated(cls: type[BaseModel], fields: Any) -> BaseModel:
    if isinstance(fields, dict) and (computed := cls.model_computed_fields):
        fields = {name: each for name, each in fields.items() if name not in computed}
    try:
        return cls.model_validate(fields, by_name=True, strict=False)
    except Exception:
        # A model may have been changed since it was validated, and its dump need not be valid input.
        if not all(_stands_as_it_is(field, fields, name) for name, field in cls.model_fields.items()):
            raise
        return cls.model_construct(**fields)


def _stands_as_it_is(field: FieldInfo, fields: dict[str, Any], name: str) -> bool:
    """False for a field that is missing, or whose dicts may be objects that only validation would rebuild."""
    if name not in fields:
        return bool(field.exclude) or not field.is_required()
    of_objects = any(
        issubclass(each, BaseModel) or dataclasses.is_dataclass(each) for each in named_in(field.annotation)
    )
    items = fields[name] if isinstance(fields[name], list) else [fields[name]]
    return not (of_objects and any(isinstance(each, dict) for each in items))


def _dataclass(cls: Any, fields: dict[str, Any], details: Details) -> Any:
    declared = {each.name: each.init for each in dataclasses.fields(cls)}
    if details and details["whole"] and declared.keys() == fields.keys():
        value = object.__new__(cls)
    else:
        given = {name: each for name, each in fields.items() if declared.get(name, True)}
        value = cls(**copy.deepcopy(given) if hasattr(cls, "__post_init__") else given)
    # Whatever `__post_init__` has made of them.
    for name, each in (fields | (details["attributes"] if details else {})).items():
        object.__setattr__(value, name, each)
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


def rebuild_array(stored: Any, details: dict[str, Any]) -> Any:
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
