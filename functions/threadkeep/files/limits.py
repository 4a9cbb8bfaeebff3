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
    # Readers look for it in the first 1,024 bytes. It comes last, since a photo's metadata may hold the same letters.
    PDF: Format(".pdf", rb".{0,1023}%PDF-"),
}
# Enough to hold any of the signatures.
HEAD_BYTES = 1028
_ALIASES = {
    "image/jpg": "image/jpeg",
    "image/pjpeg": "image/jpeg",
    "image/x-png": "image/png",
    "application/x-pdf": PDF,
}
_TAKEN = "Only JPEG, PNG, WebP, GIF and PDF files can be attached."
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


def standard_type(declared: str) -> str:
    name = declared.partition(";")[0].strip().lower()
    return _ALIASES.get(name, name)


def real_type(data: bytes) -> str | None:
    """None unless it is one that is taken."""
    return next((name for name, each in FORMATS.items() if re.match(each.signature, data, re.DOTALL)), None)


def check_declared(settings: Settings, content_type: str, size: int) -> None:
    if content_type not in FORMATS:
        heic = content_type.startswith(("image/heic", "image/heif"))
        raise Invalid(_CONVERT if heic else _TAKEN, code="unsupported_file_type")
    if size == 0:
        raise Invalid("The file is empty.", code="empty_file")
    if size > (limit := max_bytes(settings)):
        raise TooLarge(
            f"A file may have up to {limit:,} bytes, and this has {size:,}. Scale a photo down, or split a PDF.",
            code="file_too_large",
            limit=limit,
        )


def fault_in(data: bytes, declared_size: int) -> str | None:
    """Why an upload cannot be used. Another type than was declared is no fault: browsers go by the file's name."""
    if len(data) != declared_size:
        return f"It does not have the {declared_size:,} bytes that were declared."
    if re.match(_HEIC, data, re.DOTALL):
        return _CONVERT
    return None if real_type(data) else f"It is damaged, or is another kind of file. {_TAKEN}"


def fit_one_request(files: Sequence[Sized]) -> bool:
    pdfs = sum(each.content_type == PDF for each in files)
    total = sum(each.size for each in files)
    return pdfs <= MAX_PDFS and len(files) - pdfs <= MAX_IMAGES and total <= MAX_FILE_BYTES
