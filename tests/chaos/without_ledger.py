"""Handlers whose gated calls go straight out, to show that the chaos run notices a second payment."""

from importlib import import_module

from threadkeep.authoring.once import Entry


def _call_unrecorded(entry, call):
    with entry.keyed():
        return call()


async def _acall_unrecorded(entry, call):
    with entry.keyed():
        return await call()


Entry.make, Entry.amake = _call_unrecorded, _acall_unrecorded


def __getattr__(function):
    if function not in ("api", "worker"):
        raise AttributeError(function)
    return import_module(f"threadkeep.handlers.{function}").handler
