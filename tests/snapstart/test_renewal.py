"""What a restored sandbox cannot show from the outside."""

import ctypes
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import psycopg  # noqa: F401  It loads an OpenSSL of its own.
import pytest
from pydantic import SecretStr

from threadkeep.aws import secrets
from threadkeep.settings import Settings
from threadkeep.snapstart import randomness
from threadkeep.snapstart.keys import Keys


def test_every_openssl_in_the_process_is_reseeded():
    """The stand-in cannot show this, since OpenSSL notices a fork."""

    def reseeds(library):
        count = ctypes.c_uint()
        parameters = (ctypes.c_size_t * 10)()
        name = ctypes.create_string_buffer(b"reseed_counter")
        # An OSSL_PARAM for an unsigned integer, and an empty one that ends the list.
        parameters[:4] = ctypes.addressof(name), 2, ctypes.addressof(count), ctypes.sizeof(count)
        library.RAND_get0_primary.restype = ctypes.c_void_p
        assert library.EVP_RAND_CTX_get_params(ctypes.c_void_p(library.RAND_get0_primary(None)), parameters)
        return count.value

    libraries = [each for each in randomness._copies_of_openssl() if hasattr(each, "RAND_get0_primary")]
    assert any("psycopg" in each._name for each in libraries)
    generators, before = randomness.Generators(), [reseeds(each) for each in libraries]
    generators.find([])
    generators.reseed()
    assert all(reseeds(each) > count for each, count in zip(libraries, before, strict=True))


@pytest.mark.parametrize(("other", "held"), [("new", "new"), ("old", "old"), ("third", "old")])
def test_a_key_that_two_variables_had_is_replaced_only_if_they_still_agree(monkeypatch, other, held):
    def settings(**variables):
        return Settings(environment_secret=json.dumps(variables))

    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(secrets, "_exported", {})
    secrets.export_for_graphs(settings(ONE="old", OTHER="old"))
    key, bystander, keys = SecretStr("old"), SimpleNamespace(name="old"), Keys()
    keys.find([key, bystander])
    secrets.forget_secrets()
    keys.renew(settings(ONE="new", OTHER=other))
    assert (key.get_secret_value(), bystander.name) == (held, "old")


def test_a_variable_that_a_graph_has_set_for_itself_is_left_alone(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(secrets, "_exported", {})
    secrets.export_for_graphs(settings := Settings(environment_secret='{"ONE": "stored"}'))
    key, keys, os.environ["ONE"] = SecretStr("stored"), Keys(), "its own"
    keys.find([key])
    secrets.forget_secrets()
    keys.renew(settings)
    assert (key.get_secret_value(), os.environ["ONE"]) == ("stored", "its own")


def test_without_a_snapshot_a_hook_is_not_called_and_loads_nothing():
    script = """
import sys
from threadkeep import after_restore, before_snapshot
assert after_restore(before_snapshot(sys.exit)) is sys.exit
assert not {"snapshot_restore_py", "langgraph", "threadkeep.snapstart.lifecycle"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
