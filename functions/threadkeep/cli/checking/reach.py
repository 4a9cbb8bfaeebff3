"""Finds the gates, tools, tasks and graphs that a node could call, without running it.

It follows all that the node's objects hold and all that its code names, called or not. So it finds too much
rather than too little, and what it does not find is gone.
"""

import dis
import gc
import logging
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.types import interrupt

from threadkeep.authoring.approval_middleware import ApprovalMiddleware
from threadkeep.authoring.gate import agate, gate
from threadkeep.cli.checking.source import first_argument, is_followed, package_of
from threadkeep.compat.tasks import task_name

MAX_OBJECTS = 1_000_000
# The first five are the origins of approvals. An `interrupt` has no name.
KINDS = ("gate", "middleware", "batch", "per_call", "interrupt", "tool", "node", "task")
# Code that holds one of these can make things of those kinds, under any name.
_MAKERS: dict[Any, tuple[str, ...]] = {
    gate: ("gate",),
    agate: ("gate",),
    ApprovalMiddleware: ("middleware",),
    HumanInTheLoopMiddleware: ("batch", "per_call"),
    StateGraph: ("node",),
    entrypoint: ("node",),
    task: ("task",),
    import_module: KINDS,
}
_RUN_ANY_CODE = ("eval", "exec", "globals", "__import__")
# These lead to the whole process, and to nothing that a node calls.
_DEAD_ENDS = (logging.Logger, FrameType, CodeType)


@dataclass
class Reach:
    names: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The kinds of which it may have more than `names` lists.
    open_ended: set[str] = field(default_factory=set)

    def has(self, kind: str, name: str = "") -> bool | None:
        """None if that cannot be told."""
        return name in self.names[kind] or (None if kind in self.open_ended else False)


def reach_of(roots: Iterable[Any], methods: dict[str, list[Any]]) -> Reach:
    """`methods` are those of the project's classes, by name: a node may be handed an object of any."""
    return _Walk(roots, methods).run()


class _Walk:
    def __init__(self, roots: Iterable[Any], methods: dict[str, list[Any]]) -> None:
        self._reach, self._methods = Reach(), methods
        self._found: list[Any] = []
        self._seen: set[int] = set()
        self._add(*roots)

    def run(self) -> Reach:
        for each in self._found:
            if len(self._found) > MAX_OBJECTS:
                self._give_up()
                break
            self._visit(each)
        return self._reach

    def _add(self, *things: Any) -> None:
        for each in things:
            if gc.is_tracked(each) and id(each) not in self._seen:
                self._seen.add(id(each))
                self._found.append(each)

    def _give_up(self) -> None:
        self._reach.open_ended.update(KINDS)

    def _visit(self, thing: Any) -> None:
        # Not `isinstance`, which would wake a lazy proxy.
        kind = type(thing)
        if made := next((kinds for maker, kinds in _MAKERS.items() if maker is thing), None):
            self._reach.open_ended.update(made)
        elif thing is interrupt or (issubclass(kind, type) and issubclass(thing, GraphInterrupt)):
            self._reach.names["interrupt"].add("")
        elif kind is FunctionType:
            self._function(thing)
        elif issubclass(kind, ModuleType):
            if is_followed(thing.__name__):
                self._add(*(each for name, each in vars(thing).items() if not name.startswith("__")))
            elif package_of(thing.__name__) in ("threadkeep", "langgraph"):
                self._give_up()
        elif issubclass(kind, type):
            if is_followed(thing.__module__):
                self._add(*vars(thing).values(), *thing.__bases__)
        elif kind is MethodType and type(thing.__self__) in (ApprovalMiddleware, HumanInTheLoopMiddleware):
            self._add(thing.__self__)
        elif kind is ApprovalMiddleware:
            self._reach.names["middleware"].update(thing.rules)
        elif kind is HumanInTheLoopMiddleware:
            mode = "per_call" if thing.interrupt_mode == "per_call" else "batch"
            self._reach.names[mode].update(thing.interrupt_on)
        elif not issubclass(kind, _DEAD_ENDS):
            self._note(thing, kind.__mro__)
            self._add(*(each for each in gc.get_referents(thing) if each is not kind))
            if is_followed(kind.__module__):
                self._add(kind)

    def _note(self, thing: Any, bases: tuple[type, ...]) -> None:
        names = self._reach.names
        if BaseTool in bases:
            names["tool"].add(thing.name)
        elif Pregel in bases or StateGraph in bases:
            names["node"].update(thing.nodes)
        elif PregelProtocol in bases:
            # A `RemoteGraph` passes on the pauses of code that is elsewhere.
            self._give_up()
        elif AgentMiddleware in bases and package_of(bases[0].__module__) not in ("langchain", "threadkeep"):
            # It may supply a tool at the moment of the call.
            own = {name for each in bases[: bases.index(AgentMiddleware)] for name in vars(each)}
            if own & {"wrap_tool_call", "awrap_tool_call"}:
                self._reach.open_ended.add("tool")
        elif name := task_name(thing):
            names["task"].add(name)

    def _function(self, function: FunctionType) -> None:
        held = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        self._add(*held)
        module = str(function.__globals__.get("__name__"))
        if module.startswith("langgraph.prebuilt") and function.__name__.startswith("create_"):
            self._reach.open_ended.add("node")
        if is_followed(module):
            codes = [function.__code__]
            for code in codes:
                codes += [each for each in code.co_consts if isinstance(each, CodeType)]
                steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
                self._globals(function.__globals__, code, steps)
                # LangChain imports its providers as it needs them, and none of those pauses.
                if package_of(module) != "langchain":
                    self._imports_and_methods(function.__globals__, steps)

    def _globals(self, scope: dict[str, Any], code: CodeType, steps: list[dis.Instruction]) -> None:
        for place, step in enumerate(steps):
            if step.opname not in ("LOAD_GLOBAL", "LOAD_NAME"):
                continue
            value = scope.get(step.argval)
            for after in steps[place + 1 :]:
                if not (type(value) is ModuleType and after.opname in ("LOAD_ATTR", "LOAD_METHOD")):
                    break
                value, step = self._member(value, after.argval), after
            if (value is gate or value is agate) and (name := first_argument(code, step)) is not None:
                self._reach.names["gate"].add(name)
            elif value is not import_module or package_of(str(scope.get("__name__"))) != "langchain":
                self._add(value)

    def _imports_and_methods(self, scope: dict[str, Any], steps: list[dis.Instruction]) -> None:
        for place, step in enumerate(steps):
            if step.opname == "LOAD_GLOBAL" and step.argval in _RUN_ANY_CODE and step.argval not in scope:
                self._give_up()
            elif step.opname == "IMPORT_NAME":
                level, members = steps[place - 2].argval, steps[place - 1].argval
                self._import("." * level + step.argval, scope.get("__package__"), members)
            elif isinstance(step.argval, str) and step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"):
                # A constant, for `getattr`.
                self._add(*self._methods.get(step.argval, ()))

    def _import(self, name: str, package: str | None, members: tuple[str, ...] | None) -> None:
        name = resolve_name(name, package) if package else name
        if module := sys.modules.get(name):
            self._add(*([self._member(module, each) for each in members] if members else [module]))
        elif package_of(name) not in sys.stdlib_module_names:
            # To import it here would run its code.
            self._give_up()

    def _member(self, module: ModuleType, name: str) -> Any:
        try:
            return getattr(module, name)
        except Exception:
            self._give_up()
            return None
