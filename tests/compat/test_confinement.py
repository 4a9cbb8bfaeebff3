"""Outside `compat/`, the source uses no private name of a library and patches none."""

import ast
import inspect
import sys
from importlib import import_module
from pathlib import Path
from types import FunctionType

import pytest
from langchain_openai import ChatOpenAI

import threadkeep

ROOT = Path(threadkeep.__file__).parent
FILES = [path for path in sorted(ROOT.rglob("*.py")) if path.relative_to(ROOT).parts[0] != "compat"]

# Documented for callers or for subclasses, despite the underscore.
EXEMPT = {
    # Python: named tuples, `sys` and `os`.
    *("_asdict", "_fields", "_replace", "_getframe", "_exit"),
    # LangChain: what a chat model's subclass implements.
    *("_generate", "_agenerate", "_stream", "_astream"),
    # Pydantic: the attributes in the reference of `BaseModel`.
    *("__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"),
    *("__pydantic_post_init__", "__pydantic_serializer__"),
}
# Public, but they change a library for the whole process.
PATCHERS = {"set_runtime_overrides", "mock"}
# Python means these to be written to.
OPEN_TABLES = {"os.environ", "sys.modules", "sys.path"}

SETTERS = {"setattr", "delattr", "__setattr__"}
BY_NAME = {*SETTERS, "getattr", "hasattr", "attrgetter", "methodcaller", "import_module"}


def is_private(dotted):
    return any(
        name not in EXEMPT
        and name.startswith("_")
        and (not name.endswith("__") or name.startswith("__pydantic"))
        for name in dotted.split(".")
        if name != "_"
    )


def is_ours(module):
    return str(module).partition(".")[0] == "threadkeep"


def members(tree, only=None):
    """The names that a module's classes define, or `only` the class of that name."""
    found = set()
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    for cls in (each for each in classes if only in (None, each.name)):
        found |= {each.name for each in cls.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
        for node in ast.walk(cls):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                found.add(ast.unparse(node).removeprefix("self."))
    return found


def root_of(node):
    """The name that an expression starts from, seen through `cast`, `vars` and `type`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if not isinstance(node, ast.Call):
            node = node.value
        elif ast.unparse(node.func) in ("cast", "vars", "type") and node.args:
            node = node.args[-1]
        else:
            return None
    return getattr(node, "id", None)


def offences(source, own=frozenset()):
    """`own` are the members of our classes in other modules, which a subclass may reach through `self`."""
    tree = ast.parse(source)
    own, libraries, found = own | members(tree), set(), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                if not is_ours(path):
                    libraries.add(alias.asname or alias.name.partition(".")[0])
                if is_private(path) or PATCHERS.intersection(path.split(".")):
                    found.append(node)
    for node in ast.walk(tree):
        written = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, ast.Attribute):
            inherited = ast.unparse(node.value) in ("self", "cls", "super()") and node.attr in own
            private = (is_private(node.attr) and not inherited) or node.attr in PATCHERS
            if private or (written and (node.attr == "__class__" or root_of(node) in libraries)):
                found.append(node)
        elif isinstance(node, ast.Subscript):
            if written and root_of(node) in libraries and ast.unparse(node.value) not in OPEN_TABLES:
                found.append(node)
        elif isinstance(node, ast.Call) and (called := ast.unparse(node.func).rpartition(".")[2]) in BY_NAME:
            names = [str(each.value) for each in node.args[:2] if isinstance(each, ast.Constant)]
            patches = called in SETTERS and ("__class__" in names or root_of(node.args[0]) in libraries)
            if patches or any(map(is_private, names)):
                found.append(node)
    return [f"{node.lineno}: {ast.unparse(node)}" for node in found]


def hidden_by(cls, is_ours=is_ours):
    """The private names that a class or one of our mixins defines, and that a library's base also uses."""
    ours, theirs = set(), set()
    for each in cls.__mro__:
        functions = [value for value in vars(each).values() if inspect.isfunction(value)]
        if not is_ours(each.__module__):
            theirs |= {*vars(each), *(name for value in functions for name in value.__code__.co_names)}
        elif not each.__module__.startswith("threadkeep.compat."):
            ours |= members(ast.parse(inspect.getsource(sys.modules[each.__module__])), each.__name__)
    return sorted(filter(is_private, ours & theirs))


@pytest.fixture(scope="module")
def modules():
    """All but the entry points, which start serving when imported."""
    names = [".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in FILES]
    return [import_module(name) for name in names if "__" not in name and ".handlers." not in name]


def test_no_private_name_or_patch_is_written_outside_compat():
    own = {name for path in FILES for name in members(ast.parse(path.read_text()))}
    assert [
        f"{path.relative_to(ROOT)}:{each}" for path in FILES for each in offences(path.read_text(), own)
    ] == []


def test_no_subclass_overrides_a_private_member_outside_compat(modules):
    classes = {each for module in modules for each in vars(module).values() if inspect.isclass(each)}
    assert {each: names for each in classes if is_ours(each.__module__) and (names := hidden_by(each))} == {}


def test_no_library_holds_our_code_unless_compat_put_it_there(modules):
    """Finds a patch that was made through a variable, which the text does not show."""
    found = []
    for name, module in list(sys.modules.items()):
        scope = getattr(module, "__dict__", {})
        if "site-packages" in str(scope.get("__file__")) and not is_ours(name):
            classes = [each for each in list(scope.values()) if issubclass(type(each), type)]
            for values in (scope, *map(vars, classes)):
                for key, value in list(values.items()):
                    function = value.fget if type(value) is property else value
                    home = function.__module__ if type(function) is FunctionType else type(value).__module__
                    if is_ours(home) and not home.startswith("threadkeep.compat."):
                        found.append((name, key, home))
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "from library import _name",
        "from library._private import name",
        "import library._private",
        "graph._name",
        "graph.__pydantic_secret__",
        "getattr(graph, '_name', None)",
        "import_module('library._private')",
        "class Saver(Base):\n def put(self): self._dump()",
        "class Saver(Base):\n def put(self): super()._dump()",
        "import library\nlibrary.name = 1",
        "import library\nlibrary.TABLE['name'] = 1",
        "from library import Loop\ncast(Any, Loop).cache = 1",
        "from library import Loop\nsetattr(Loop, name, 1)",
        "from library import Loop\ndel Loop.cache",
        "model.__class__ = Other",
        "object.__setattr__(model, '__class__', Other)",
        "from langsmith import set_runtime_overrides",
        "from unittest.mock import patch",
    ],
)
def test_each_kind_of_offence_is_found(source):
    assert offences(source)


def test_an_overridden_hook_is_found():
    class Chat(ChatOpenAI):
        def _create_chat_result(self): ...
        def _stream(self): ...
        def _own(self): ...

    assert hidden_by(Chat, lambda module: module == __name__) == ["_create_chat_result"]
