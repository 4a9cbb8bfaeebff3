"""Takes out of the installed libraries what no running program reads.

Source stays, for tracebacks and `inspect`. So do bytecode, for the cold start, and the model of every AWS service.
"""

import gzip
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_DOCUMENTATION = re.compile(rb'"documentation":\s*"[^"\\]*(?:\\.[^"\\]*)*"')


def trim(root: Path) -> None:
    # Other shared libraries may check or read their own file.
    for module in [*root.rglob("*.cpython-*.so"), *root.rglob("*.abi3.so")]:
        _strip(module)
    for unread in [*root.glob("*/**/tests/**/test_*.py"), *root.glob("botocore/data/*/*/examples-1.json")]:
        unread.unlink()
    with ThreadPoolExecutor() as pool:
        list(pool.map(_drop_documentation, root.glob("botocore/data/*/*/service-2.json.gz")))


def _strip(module: Path) -> None:
    """Cuts off debug symbols, which follow all that the loader maps. `strip` would need the target's toolchain."""
    with module.open("r+b") as file:
        header = bytearray(file.read(64))
        if not header.startswith(_ELF_64_LITTLE_ENDIAN):
            return
        (table,), (entry_size, count) = (
            struct.unpack_from("<Q", header, 32),
            struct.unpack_from("<HH", header, 54),
        )
        file.seek(table)
        segments = [struct.unpack_from("<8xQ16xQ", file.read(entry_size)) for _ in range(count)]
        file.truncate(max(file.tell(), *(offset + size for offset, size in segments)))
        # The table of sections went with them.
        header[40:48], header[60:64] = bytes(8), bytes(4)
        file.seek(0)
        file.write(header)


def _drop_documentation(model: Path) -> None:
    """Two thirds of a service's model is the text of `help()`."""
    plain = _DOCUMENTATION.sub(b'"documentation":""', gzip.decompress(model.read_bytes()))
    model.write_bytes(gzip.compress(plain, compresslevel=6, mtime=0))
