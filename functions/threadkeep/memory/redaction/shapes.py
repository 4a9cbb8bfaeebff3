"""Secrets that need no label: card numbers, some identity numbers, and keys."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction.context import names, words
from threadkeep.memory.redaction.folding import Span

_CARDS = (
    r"\d{13,19}",
    r"\d{4}(?:[ .-]{1,3}\d{4}){3}",
    r"\d{4}(?:[ .-]\d{4}){3}[ .-]\d{1,3}",
    r"\d{4}[ .-]\d{6}[ .-]\d{4,5}",
)
_ISSUED = r"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6\d{15,18}"
_BIRTHDAY = r"(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
_IDENTITIES = (
    rf"[1-8]\d{{5}}[ -]?(?:19|20)\d\d[ -]?{_BIRTHDAY}[ -]?\d{{3}}[\dx]",  # China
    r"(?<!\+)(?<!\d[ -])\d{3}(?P<between>[ .-])\d\d(?P=between)\d{4}(?![ -]?\d{3})",  # United States
    rf"\d\d{_BIRTHDAY}-[1-4]\d{{6}}",  # South Korea
    r"\d{3}\.\d{3}\.\d{3}-\d\d",  # Brazil
)
# Digits inside a hash, a UUID, a path or a decimal are part of that.
_ALONE = r"(?<![a-z\d_])(?<![a-z\d][/-])(?<!\d\.)(?=({})(?![a-z\d_]|-[a-z\d]))"

_KEY_PREFIXES = (
    *(
        "sk-",
        "sk_",
        "rk-",
        "rk_",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "github_pat_",
        "glpat-",
        "hf_",
        "npm_",
    ),
    *("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-", "whsec_", "pypi-AgE", "gsk_", "lsv2_", "shpat_"),
    *("dop_v1_", "GOCSPX-", "ya29.", "hooks.slack.com/services/"),
)
# Each pattern is tried only on a text that holds one of the strings before it.
_KEYS = (
    (_KEY_PREFIXES, rf"(?:{'|'.join(_KEY_PREFIXES)})(?=[\w-]{{0,64}}[\dA-Z])[\w/-]{{12,}}|sk-[a-z]{{20,}}"),
    (("AKIA", "ASIA", "AIza"), r"A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}"),
    (("eyJ",), r"eyJ(?:(?![_-]eyJ)[\w-]){8,}+\.[\w-]{8,}+\.[\w-]*"),
    (("SG.",), r"SG\.[\w-]{22}\.[\w-]{43}"),
    ((":AA",), r"\d{8,10}:AA[\w-]{33}"),
    (("PRIVATE KEY",), r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[^-]|-(?!-))*+"),
)
_IN_COMMANDS = {
    "://": r"://[^\s:/@]{0,100}:(?![<{]|\$[{A-Z_]+\}?@|(?i:pass|password)@)([^\s/@]{1,200})@",
    "curl ": r""" (?:-u|--user) ["']?[^\s:]{1,100}:([^\s"'$]{4,200})""",
    "sshpass": r"""sshpass -p ?["']?([^\s"'$]{4,200})""",
    "mysql": r"""mysql[^\n]{1,100}? -p["']?([^\s"'$]{4,200})""",
    " login ": r"""(?:docker|podman|registry|az|oc) login (?:[^\n]{1,100}? )?-p ["']?([^\s"'$]{4,200})""",
    "redis-cli": r"""redis-cli[^\n]{0,100}? -a ["']?([^\s"'$]{4,200})""",
    "IDENTIFIED ": r"IDENTIFIED (?:WITH \w{1,40} )?BY '([^'\n]{1,200})'",
    "PASSWORD '": r"PASSWORD '([^'\n]{1,200})'",
    "SECRET=": r"""SECRET=["']?(?![<{]|your|xxx|\w{1,40}[.(])([^\s"'$]{6,200})""",
}
_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
_IDENTIFIER = (
    r"(?:0x)?[\da-fA-F-]+"  # a hash, a UUID or an Ethereum address
    rf"|[13LMDTr]{_BASE58}{{32,33}}|{_BASE58}{{43,44}}|Qm{_BASE58}{{44}}|[48]{_BASE58}{{94}}"  # wallets and IPFS
    r"|(?:sha\d+|md5|[a-z]{2,10}(?<!key)(?<!token)(?<!secret))[_-][^_-]+"  # a digest, or an id with its type
    r"|AAAA[BCE].*"  # a public SSH key
)


def numbers_by_shape(lower: str) -> Iterator[tuple[str, Span]]:
    for run in re.finditer(r"\d(?:[ .-]{0,3}\d){8,}+", lower, re.ASCII):
        start, end = run.start(), run.end() + 3
        for form in _CARDS if len(run[0]) >= 13 else ():
            for found in re.compile(_ALONE.format(form), re.ASCII).finditer(lower, start, end):
                is_as_printed = " " in found[1] and not _is_in_an_iban(lower, start)
                if _is_card(found[1]) and (is_as_printed or not _is_claimed(lower, start)):
                    yield "card", found.span(1)
        for found in re.compile(_ALONE.format("|".join(_IDENTITIES)), re.ASCII).finditer(lower, start, end):
            if not _is_claimed(lower, start):
                yield "identity", found.span(1)


def keys_by_shape(text: str) -> Iterator[tuple[str, Span]]:
    for hint, pattern in _IN_COMMANDS.items():
        for found in re.finditer(pattern, text) if hint in text else ():
            yield "password", found.span(1)
    long_words = [word for word in text.split() if len(word) >= 11]
    if not long_words:
        return
    for hints, pattern in _KEYS:
        if any(map(text.__contains__, hints)):
            for found in re.finditer(f"(?<![a-zA-Z0-9])(?:{pattern})", text, re.ASCII):
                yield "key", found.span()
    if max(map(len, long_words)) >= 32:
        # Not after a dot, a slash or their like, where it is part of a URL or a path.
        for found in re.finditer(r"(?<![!#-&*-9;?-~])[a-zA-Z0-9+/_-]{32,}+", text):
            if _is_random(found[0]) and not _is_part_of_a_name(text, *found.span()):
                yield "key", found.span()


def _is_card(number: str) -> bool:
    digits = re.sub(r"\D", "", number)
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 and re.fullmatch(_ISSUED, digits) is not None


def _is_in_an_iban(lower: str, start: int) -> bool:
    return (
        re.search(r"\b(?!no$|nr$)[a-z]{2}(?:\d\d [a-z]{4} )?$", lower[max(0, start - 12) : start]) is not None
    )


def _is_claimed(lower: str, start: int) -> bool:
    """Whether the words just before say that it is an order's number, or the like."""
    before = lower[max(0, start - 40) : start]
    if _is_in_an_iban(lower, start):
        return True
    if not names(before, "other") or words("card").within(before):
        return False
    return bool(set(words("other").find(before[-25:])) - set(words("vague").find(before[-25:])))


def _is_random(value: str) -> bool:
    """Keys have capitals, small letters and digits, and switch between them far more often than names do."""
    if value.islower() or value.isupper() or not re.search(r"\d", value) or re.fullmatch(_IDENTIFIER, value):
        return False
    is_path = value.count("/") > 2 + len(value) // 32 or re.search(r"(?:^|/)[a-z]{3,}/", value)
    if is_path or re.search(r"[\da-f]{8}-[\da-f]{4}-", value):
        return False
    return len(re.findall(r"[A-Z]+|[a-z]+|\d+", value)) > 0.42 * len(value)


def _is_part_of_a_name(text: str, start: int, end: int) -> bool:
    """Whether it is in a URL, an ARN or a file's name, or the words before call it an id or a hash."""
    before = text[max(0, start - 200) : start].lower()
    if re.search(r"(?:://|arn:|base64,)\S*$", before) or re.match(r"\.[a-z]{2,4}\b", text[end : end + 6]):
        return True
    return names(before[-40:], "other")
