"""Makes a few library packages import each name that they export when it is first asked for.

Their `__init__.py` imports every module of the package, hundreds in all, and a first answer uses a handful.
LangChain's core packages load their own names in the same way.
"""

import ast
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, resolve_name
from types import ModuleType
from typing import Any, NamedTuple

# Importing a module of these has no effect but to define its names. Check that before adding one.
PACKAGES = (
    "aws_lambda_powertools.utilities.data_classes",
    "langchain.agents.middleware",
    "langchain_openai",
    "langchain_openai.chat_models",
    "langgraph.prebuilt",
    "langgraph_sdk",
    "langsmith.types",
    "openai.types",
    "openai.types.chat",
    "openai.types.graders",
    "openai.types.responses",
    "openai.types.shared",
    "openai.types.shared_params",
)
# Other patches look for this class before a run begins, and a node may be the first to name it.
_LOADED_AT_ONCE = ("langchain_openai.ChatOpenAI",)


class Exports(NamedTuple):
    # For each imported name, its module and its name there.
    imported: dict[str, tuple[str, str]]
    # Such as `__all__` and `__version__`.
    constants: dict[str, Any]


def install() -> None:
    """A package that is already imported stays as it is."""
    if _Finder not in sys.meta_path and PathFinder in sys.meta_path:
        # Behind any finder of an instrumenting library, which must still see the import.
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)


def read_exports(package: str, source: bytes) -> Exports | None:
    """None if the package's `__init__.py` does more than import names from other modules and set constants."""
    exports = Exports({}, {})
    for statement in ast.parse(source).body:
        match statement:
            case ast.ImportFrom(module=module, names=names, level=level):
                home = resolve_name("." * level + (module or ""), package)
                if home == package or names[0].name == "*":
                    return None
                exports.imported.update({each.asname or each.name: (home, each.name) for each in names})
            case ast.Expr(value=ast.Constant(value=str(text))):
                exports.constants.setdefault("__doc__", text)
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name not in exports.imported:
                try:
                    exports.constants[name] = ast.literal_eval(value)
                except ValueError:
                    return None
            case _:
                return None
    return exports


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in PACKAGES else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if exports := read_exports(module.__name__, self.get_data(self.path)):
            _export_lazily(module, exports)
        else:
            super().exec_module(module)


def _export_lazily(module: ModuleType, exports: Exports) -> None:
    package = module.__name__

    # It takes no lock, because Python could not see a deadlock between that and its own locks on modules.
    def __getattr__(name: str) -> Any:
        if name in exports.imported:
            return vars(module).setdefault(name, _import_from(*exports.imported[name]))
        # The stock package has its modules as attributes, since it has imported them.
        if name.isidentifier() and not name.startswith("__") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=module)

    def __dir__() -> list[str]:
        return sorted({*vars(module), *exports.imported})

    public = [name for name in exports.imported if not name.startswith("_")]
    vars(module).update({"__all__": public, **exports.constants}, __getattr__=__getattr__, __dir__=__dir__)
    for name, (home, original) in exports.imported.items():
        # Importing a module sets the package's attribute of that name, which would hide an export called the same.
        if f"{package}.{name}" in (home, *_LOADED_AT_ONCE):
            setattr(module, name, _import_from(home, original))


def _import_from(module: str, name: str) -> Any:
    """As the statement does, so that `name` may be a module too."""
    return getattr(__import__(module, fromlist=[name]), name)
