"""The serializer of checkpoints, of the ledger's results and of cached nodes."""

from collections.abc import Iterable
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from threadkeep.storage.serialization import encoding, flat_decisions
from threadkeep.storage.serialization.classes import Declared, Name
from threadkeep.storage.serialization.decoding import Decoder

Stored = tuple[str, bytes]


class Serializer(JsonPlusSerializer):
    """A value comes back as what it was. Where it cannot, an `exact` serializer raises, and names the class.

    Any other gives that object's plain data, which may be shown but never given to a node.
    """

    def __init__(self, declared: frozenset[Declared] = frozenset(), *, exact: bool = False) -> None:
        super().__init__(allowed_msgpack_modules=None)
        self._declared, self._exact = declared, exact

    @property
    def lenient(self) -> "Serializer":
        return Serializer(self._declared)

    def with_msgpack_allowlist(self, extra_allowlist: Iterable[Declared]) -> "Serializer":
        declared = self._declared.union(extra_allowlist)
        return self if len(declared) == len(self._declared) else Serializer(declared, exact=self._exact)

    def dumps_typed(self, obj: Any) -> Stored:
        """Raises `NotStorable`."""
        if obj is None or type(obj) in (bytes, bytearray):
            return super().dumps_typed(obj)
        encoded = encoding.encode(obj)
        return "msgpack", flat_decisions.marked(encoding.pack(encoded), encoded)

    def dumps_lost(self, name: Name, shown: Any) -> Stored:
        """For a value of that class which is not storable. `shown` is JSON data."""
        return "msgpack", encoding.pack(encoding.lost(name, encoding.encode(shown)))

    def loads_typed(self, data: Stored) -> Any:
        kind, stored = data
        if kind != "msgpack":
            return super().loads_typed(data)
        decoder = Decoder(self._declared, with_flat_decisions=flat_decisions.may_be_in(stored))
        value = decoder.decode(stored)
        if self._exact and decoder.faults:
            raise decoder.faults[0]
        return value
