"""Which files are taken: what OpenAI, Anthropic, Bedrock and Gemini can all read."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from threadkeep.errors import Invalid, TooLarge
from threadkeep.models.names import split_name
from threadkeep.settings import MAX_FILE_BYTES, Settings

PDF = "application/pdf"
# In one request to a model. Bedrock takes no more.
MAX_IMAGES, MAX_PDFS = 20, 5

_USUAL_BYTES = 10_000_000
# Bedrock's limit on an image, which as base64 is also Anthropic's.
_CLAUDE_BYTES = 3_750_000


class Format(NamedTuple):
    extension: str
    signature: bytes


FORMATS = {
    "image/jpeg": Format(".jpg", rb"\xff\xd8\xff"),
    "image/png": Format(".png", rb"\x89PNG\r\n\x1a\n"),
    "image/webp": Format(".webp", rb"RIFF....WEBP"),
    "image/gif": Format(".gif", rb"GIF8[79]a"),
    PDF: Format(".pdf", rb"%PDF-"),
}
_HEIC = rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)"
_CONVERT = "Most models cannot read a HEIC photo. Convert it to JPEG, and upload that."


class Sized(Protocol):
    @property
    def content_type(self) -> str: ...
    @property
    def size(self) -> int: ...


def max_bytes(settings: Settings) -> int:
    provider = split_name(settings.model)[0]
    strict = "anthropic" in provider or "bedrock" in provider
    return settings.max_file_bytes or (_CLAUDE_BYTES if strict else _USUAL_BYTES)


def check_declared(settings: Settings, content_type: str, size: int) -> None:
    if content_type not in FORMATS:
        heic = content_type.startswith(("image/heic", "image/heif"))
        advice = _CONVERT if heic else f"`content_type` must be one of {', '.join(FORMATS)}."
        raise Invalid(advice, code="unsupported_file_type")
    if size > (limit := max_bytes(settings)):
        raise TooLarge(
            f"A file may have up to {limit:,} bytes, and this has {size:,}. Scale a photo down, or split a PDF.",
            code="file_too_large",
            limit=limit,
        )


def mismatch(declared: Sized, data: bytes) -> str | None:
    """How the bytes differ from what was declared, if they do."""
    if len(data) != declared.size:
        return f"It does not have the {declared.size:,} bytes that were declared."
    if re.match(_HEIC, data, re.DOTALL):
        return _CONVERT
    found = next((name for name, each in FORMATS.items() if re.match(each.signature, data, re.DOTALL)), None)
    if found == declared.content_type:
        return None
    return f"It was declared as {declared.content_type}, but holds {found or 'something else'}."


def fit_one_request(files: Sequence[Sized]) -> bool:
    pdfs = sum(each.content_type == PDF for each in files)
    total = sum(each.size for each in files)
    return pdfs <= MAX_PDFS and len(files) - pdfs <= MAX_IMAGES and total <= MAX_FILE_BYTES
