"""Reads a file of labelled sentences, and makes up the hashes, ids and keys in them.

`[de password]` begins the sentences of one language and kind. A secret is between bars, and a sentence without bars
is harmless. `question >> reply` gives the message before. `{uuid}` and the other names of `generators` are filled in
from a seed, so no file holds anything that looks like a real key.
"""

import base64
import random
import re
import string
import uuid
from dataclasses import dataclass
from pathlib import Path

HEX = "0123456789abcdef"
BASE62 = string.ascii_letters + string.digits
BASE58 = "".join(each for each in BASE62 if each not in "0OIl")


@dataclass(frozen=True)
class Sentence:
    language: str
    kind: str
    text: str
    secret: str | None
    before: str


def generators(chance: random.Random):
    def some(alphabet, length):
        return "".join(chance.choices(alphabet, k=length))

    def encoded(size):
        return base64.b64encode(chance.randbytes(size)).decode()

    def card():
        digits = "4" + some(string.digits, 14)
        total = sum(sum(divmod(int(each) * (2 - place % 2), 10)) for place, each in enumerate(digits))
        return digits + str(-total % 10)

    def new_uuid():
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))

    return {
        "short_sha": lambda: some(HEX, 7),
        "object_id": lambda: some(HEX, 24),
        "md5": lambda: some(HEX, 32),
        "sha1": lambda: some(HEX, 40),
        "mixed_sha1": lambda: some(HEX + "ABCDEF", 40),
        "sha256": lambda: some(HEX, 64),
        "base64_digest": lambda: encoded(64),
        "uuid": new_uuid,
        "upper_uuid": lambda: new_uuid().upper(),
        "ulid": lambda: "01" + some("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 24),
        "ups": lambda: "1Z" + some(string.ascii_uppercase + string.digits, 6) + some(string.digits, 10),
        "bitcoin": lambda: "1" + some(BASE58, 33),
        "bech32": lambda: "bc1q" + some("qpzry9x8gf2tvdw0s3jn54khce6mua7l", 38),
        "cid": lambda: "Qm" + some(BASE58, 44),
        "base62_14": lambda: some(BASE62, 14),
        "base62_24": lambda: some(BASE62, 24),
        **{f"digits{count}": lambda count=count: some(string.digits, count) for count in (7, 9, 12, 18)},
        "card": card,
        "spaced_card": lambda: " ".join(re.findall("....", card())),
        "random_key": lambda: some(BASE62, 40),
        "base64_key": lambda: encoded(30),
        "openai_key": lambda: "sk-proj-" + some(BASE62, 48),
        "github_key": lambda: "ghp_" + some(BASE62, 36),
        "stripe_key": lambda: "sk_live_" + some(BASE62, 24),
        "slack_key": lambda: f"xoxb-{some(string.digits, 12)}-{some(BASE62, 24)}",
        "aws_key_id": lambda: "AKIA" + some(string.ascii_uppercase + "234567", 16),
        "jwt": lambda: f"eyJ{some(BASE62, 17)}.eyJ{some(BASE62, 40)}.{some(BASE62, 43)}",
    }


def read(path: Path, seed: int = 0) -> list[Sentence]:
    makers = generators(random.Random(seed))
    sentences, language, kind = [], "", ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+) ([\w-]+)\]", line):
            language, kind = heading.groups()
        elif line and not line.startswith("#"):
            filled = re.sub(r"\{([a-z\d_]+)\}", lambda name: makers[name[1]](), line)
            before, _, marked = filled.rpartition(" >> ")
            secret = marked.split("|")[1] if "|" in marked else None
            sentences.append(Sentence(language, kind, marked.replace("|", ""), secret, before))
    return sentences
