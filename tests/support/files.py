"""Small real files, and what a model was sent of them."""

import base64
import json
import struct
import zlib


def png(*colour, width=64, height=48):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    # Not compressed, so that two colours give files of one size.
    pixels = zlib.compress((b"\0" + bytes(colour) * width) * height, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


PNG, OTHER_PNG = png(200, 30, 30), png(30, 30, 200)
PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(40)


def holds(request, data):
    """In any provider's format. Gemini's client writes the other base64."""
    text = json.dumps(request)
    return any(encode(data).decode() in text for encode in (base64.b64encode, base64.urlsafe_b64encode))


def message(*file_ids, text="Look", **more):
    blocks = [{"type": "file", "file_id": each} for each in file_ids]
    return {"role": "user", "content": [*blocks, {"type": "text", "text": text}], **more}
