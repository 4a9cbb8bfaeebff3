"""How much of a reply Lambda can carry, counted as Lambda counts it.

A body leaves the function as one string in the JSON of a proxy reply, so it is escaped once more on its way out.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from threadkeep.errors import Invalid

# Lambda's limit, less room for the status and the headers.
MAX_BYTES = 6 * 1024 * 1024 - 8 * 1024
# What the items of a list may take, with room for the fields around them.
PAGE_BYTES = MAX_BYTES - 4 * 1024

# On any other runtime, awslambdaric writes each character outside ASCII as an escape.
_KEEPS_UNICODE = re.compile(r"AWS_Lambda_python3\.1[2-5]")
# A control character takes one byte, and its escape six.
_MOST_GROWTH = 6


def of(body: str) -> int:
    """The bytes that this text takes in a proxy reply."""
    on_lambda = "AWS_LAMBDA_RUNTIME_API" in os.environ
    escapes = on_lambda and not _KEEPS_UNICODE.fullmatch(os.environ.get("AWS_EXECUTION_ENV", ""))
    return len(json.dumps(body, ensure_ascii=escapes).encode(errors="replace"))


def of_json(value: Any) -> int:
    """The same for a value that is sent as JSON."""
    return of(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def fits(body: bytes, *, binary: bool = False) -> bool:
    """A body that is `binary`, or is not UTF-8, is sent in base64."""
    if len(body) * _MOST_GROWTH <= MAX_BYTES:
        return True
    if len(body) > MAX_BYTES:
        return False
    fits_in_base64 = (len(body) + 2) // 3 * 4 <= MAX_BYTES
    try:
        return fits_in_base64 if binary else of(body.decode()) <= MAX_BYTES
    except UnicodeDecodeError:
        return fits_in_base64


def leading(items: Iterable[Any], room: int = PAGE_BYTES) -> list[Any]:
    """As many of the first items as fit, and always one. It reads no further than the first that does not."""
    taken: list[Any] = []
    for item in items:
        room -= of_json(item)
        if taken and room < 0:
            break
        taken.append(item)
    return taken


def fields_to_omit(document: Mapping[str, Any], room: int = PAGE_BYTES) -> list[str]:
    """The largest fields, as many as must go for the others to fit beside a list of their names."""
    sizes = {name: of_json({name: value}) for name, value in document.items()}
    omitted, total = [], sum(sizes.values())
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total <= room:
            break
        omitted.append(name)
        total -= sizes[name] - of_json({name: None, "omitted": [name]})
    return omitted


def abridged(document: dict[str, Any], room: int = PAGE_BYTES) -> dict[str, Any]:
    """The document if it fits. Otherwise its largest fields are emptied, and `omitted` names them."""
    omitted = fields_to_omit(document, room)
    emptied: dict[str, Any] = {name: [] if isinstance(document[name], list) else None for name in omitted}
    return {**document, **emptied, "omitted": omitted} if omitted else document


def whole_page(items: Iterable[Any], count: int) -> list[Any]:
    """All `count` items of a list that pages by offset, or a refusal: its client would skip any that were left out."""
    page = leading(items)
    if len(page) < count:
        raise page_too_large(len(page))
    return page


def page_too_large(limit: int) -> Invalid:
    return Invalid(
        f"These items do not fit in one reply. Ask for fewer, such as {limit}.",
        code="page_too_large",
        limit=limit,
    )
