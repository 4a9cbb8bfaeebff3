"""When a package loads its names lazily itself, or its `__init__.py` does more, take it off the list."""

import json
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from threadkeep.compat import lazy_exports

# Older versions of a library may lack one.
INSTALLED = [package for package in lazy_exports.PACKAGES if find_spec(package)]

# In a new process, eight threads at once ask for every name, each in an order of its own.
PROBE = """
import json, random, sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threadkeep.compat import lazy_exports
lazy_exports.install()
names = [(import_module(package), name) for package, names in json.load(sys.stdin).items() for name in names]
before = len(sys.modules)
def ask(seed):
    found = {}
    for package, name in random.Random(seed).sample(names, len(names)):
        value = getattr(package, name)
        found[f"{package.__name__}.{name}"] = [type(value).__name__, getattr(value, "__module__", None)]
    return found
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(8) as pool:
    answers = list(pool.map(ask, range(8)))
print(json.dumps({"answers": answers, "put_off": len(sys.modules) - before}))
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    """`library(source)` imports a listed package with that `__init__.py`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setattr(lazy_exports, "PACKAGES", ("shop",))
    lazy_exports.install()
    (folder := tmp_path / "shop").mkdir()
    modules = {"cart": "class Cart: ...", "pay": "def pay(): ...", "broken": "import not_installed"}
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)

    def load(source):
        (folder / "__init__.py").write_text(source)
        return import_module("shop")

    yield load
    for name in ("shop", *(f"shop.{each}" for each in modules)):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("package", INSTALLED)
def test_a_listed_package_only_imports_names(package):
    exports = lazy_exports.read_exports(package, Path(find_spec(package).origin).read_bytes())
    assert exports and exports.imported


def test_every_name_of_the_stock_packages_is_found_by_threads_at_once():
    names, stock = {}, {}
    for package in map(import_module, INSTALLED):
        values = {name: value for name, value in vars(package).items() if not name.startswith("__")}
        names[package.__name__] = list(values)
        for name, value in values.items():
            stock[f"{package.__name__}.{name}"] = [type(value).__name__, getattr(value, "__module__", None)]
    printed = subprocess.check_output([sys.executable, "-c", PROBE], input=json.dumps(names), text=True)
    lazy = json.loads(printed)
    assert lazy["answers"] == [stock] * 8
    assert lazy["put_off"] > 200


def test_a_module_is_loaded_when_its_name_is_used(library):
    shop = library('"""A shop."""\nfrom .cart import Cart as Basket\n__version__ = "1"')
    assert (shop.__doc__, shop.__version__) == ("A shop.", "1")
    assert "Basket" in dir(shop) and not hasattr(shop, "Cart") and "shop.cart" not in sys.modules
    exec("from shop import *", scope := {})
    assert scope["Basket"] is shop.Basket is shop.cart.Cart


def test_a_module_does_not_hide_an_export_of_the_same_name(library):
    shop = library("from shop.pay import pay")
    assert import_module("shop.pay").pay is shop.pay


def test_a_module_that_cannot_load_says_why(library):
    shop = library("from .broken import Thing")
    with pytest.raises(ModuleNotFoundError, match="not_installed"):
        _ = shop.Thing


@pytest.mark.parametrize(
    "more", ["Cart.is_open = True", "cart = Cart()", "Cart = None", "from . import pay", "from .pay import *"]
)
def test_a_package_that_does_more_is_imported_as_usual(library, more):
    shop = library(f"from .cart import Cart\n{more}")
    assert "shop.cart" in sys.modules and "__getattr__" not in vars(shop)
