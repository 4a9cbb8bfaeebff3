"""Finds what must never be remembered: codes, passwords, keys, card numbers and identity numbers.

A secret is known by its own shape, or by the label beside it. A bare number is never enough, so dates,
prices, phone numbers and flight numbers pass.
"""

import re
from collections.abc import Callable, Iterator

from threadkeep.errors import Invalid
from threadkeep.memory.redaction.folding import as_written, fold

WITHHELD = "[withheld]"


def _word(alternatives: str) -> str:
    """As `\\b` would, were a Chinese character not a letter to it."""
    return f"(?<![a-z])(?:{alternatives})(?![a-z])"


def _gap(without: str) -> str:
    """The words between a label and its value, within one sentence."""
    return rf"(?:(?!{without}|(?<!\bno)\. )[^\n。;!?]){{0,40}}?"


# A number that is not part of a longer one, a date, a time or an amount.
_START = r"(?<![a-z0-9$€£¥])(?<![0-9][-/.:,])"
_END = (
    r"(?![a-z0-9%]|[-/.:,][0-9]"
    r"| ?(?:[年月元块円]|美元|欧元|"
    r"(?:dollars?|euros?|pounds|rupees|usd|eur|gbp|rmb|cny|yuan|yen|miles|points|lines)(?![a-z])))"
)
_YEAR = r"(?:(?<=\bin )|(?<=since )|(?<=until )|(?<=from )|(?<=, )|(?<=\bof )|(?<=\())(?:19|20)\d\d(?!\d)"
_CODE = rf"{_START}(?!{_YEAR})(?:\d{{3}}[ -]\d{{3}}|\d(?: \d){{3,7}}|\d{{4}}[ -]\d{{4}}|\d{{4,8}}){_END}"
_MIXED_CODE = r"(?<![a-z0-9])(?=[a-z-]{0,11}\d)(?=[\d-]{0,11}[a-z])[a-z0-9-]{4,12}(?![a-z0-9])"
# Another kind of number claims the value for itself.
_OTHER_NUMBER = (
    r"flight|order|(?:room|phone)(?! is| was|:)|zip|postal|ends? |ending|expir|last four|hotline"
    r"|\b(?:over|above|under|below|worth) \d|航班|订单|房间|电话|手机号|客服|尾号|到期|限额|额度|超过"
)
_GAP = _gap(_OTHER_NUMBER)
# A phone number is too long for a code, but not for an identity number.
_ID_GAP = _gap(rf"phone|mobile|\bcall\b|手机|{_OTHER_NUMBER}")
_IS = r"""\s*(?:(?:is|was|are)(?: now| still)?:?\s|'s\s|[:=]|就是|是|为)\s*["'“「]?"""
_IS_MY = r"""["'”]?\s*(?:(?:is|was|as) (?:my|the|your|our|his|her|their) (?:[\w-]+ ){0,3}|是.{0,10}?)"""

_CODE_LABEL = (
    _word(
        "(?:verification|verify|one[- ]?time|security|log-?in|sign[- ]?in|auth|authentication|authenticator"
        "|authori[sz]ation|sms|text|access|recovery|backup|reset|door|gate|alarm|unlock|two[- ]factor"
        "|garage|safe|lock|lockbox|keypad|entry)"
        " (?:pass)?codes?|(?:t?otp|2fa|mfa)(?: code)?|passcode"
        "|(?<!rolling )(?<!bowling )(?<!safety )(?<!enamel )pin(?! (?:the|this|that|it|my|an?)\\b)"
    )
    + "|验证码|驗證碼|校验码|动态码|动态口令|短信码|安全码|授权码|登录码|门禁码|开门码|解锁码|收到的码"
)
_BARE_CODE = _word("(?:my|the|your|his|her|their|user's|that|this) code|^code")
_PASSWORD = (
    _word("pass ?words?|passwd|pwd|pw|pass ?phrase|passcode|(?:seed|recovery) phrase")
    + "|(?<!达芬奇)(?<!摩斯)(?<!流量)(?<!财富)(?<!基因)密码|密碼|口令|助记词"
)
_OF = r"""(?: (?:for|to|on|of|at) (?:[\w.@'-]+ ){0,3}?[\w.@'-]+(?![\w@])| \([^()]{1,40}\))?["']?"""
_CHANGED = r"\s*(?:(?:(?:is|was|has been) )?(?:(?:changed|set|reset) )?to\s|(?:改|设|设置|换)[成为]了?)\s*"
# Too loose for a word to be taken as the password, but enough for something with a digit or a sign in it.
_NAMELY = (
    r"[\s,.:-]*(?:it's|it is|which is|(?:will|should) be|(?:[设用]的|就)?是(?:我的?[^!-~。]{0,4})?"
    r"|(?:我|已经?|刚|现在){1,3}(?:改|设|换)[成为]了?)\s*"
)
# What people say about a password, as against what it is.
_ABOUT = (
    _word(
        "stored|kept|saved|written|managed|in|on|at|with|too|very|not|no|never|always|so|an?|the|weak|strong|long"
        "|short|expired|expiring|wrong|incorrect|forgotten|lost|reset|changed|required|needed|due|hard|easy|safe"
        "|secure|secret|private|unique|different|compromised|leaked|stolen|rotated|being|about|going|something"
        "|what|where|important|annoying|shared|sent|hacked|updated|optional|mandatory|case|old|terrible|awful"
        "|boring"
    )
    + r"(?![\d_@#$%-])|什么|多少|不是|很|太|存|保存|忘|错|在|由|用|了|否|因为|必须|一[种个]"
)
_TOKEN = (
    r"(?=[!-~]{0,64}[0-9@#$%^&*_])(?!1password|\d+(?:st|nd|rd|th)\b|[\w.+-]{1,64}@[\w-]+\.[a-z]{2})"
    r"(?![\d/.:-]{0,9}[/.:-]\d)[!-~]{4,}"
)
_PHRASE = r"(?:[^\s,;.。]|[,;.](?=[!-~]))+(?: [a-z]+\b){0,23}"
_KEY_LABEL = (
    _word(r"(?:api|access|secret|private|license|auth)[ _-]?(?:key|token|secret)|secret|token|bearer")
    + "|密钥|秘钥|令牌|私钥"
)
_ID_LABEL = (
    _word(
        "ssn|itin|(?-i:EIN)|social security|social(?= is| was| n[ou]| ?[:#0-9]|[.,]|$)|passport|national insurance"
        "|(?:driver'?s?|driving) licen[cs]e|(?:national|tax|taxpayer|resident|state|government) id"
        "|(?<!order )id (?:card|number)|identity (?:card|number)|tax (?:file )?(?:number|no)"
    )
    + "|身份证|身份證|身分證|护照|護照|社保卡?号|税号|社会安全号|社会保障号|驾照|驾驶证|证件号|通行证"
)
_DATE = r"(?:\d{4}-\d\d-\d\d|20\d\d(?:0\d|1[0-2])(?:[0-2]\d|3[01]))(?!\d)"
# The last two are British national insurance numbers and Hong Kong identity cards.
_ID_VALUE = (
    rf"{_START}(?!{_DATE})(?:[a-z]{{0,2}}\d(?:[ -]?\d){{6,17}}[a-z]?"
    rf"|[a-z]{{2}}(?: ?\d\d){{3}} ?[a-d]|[a-z]{{1,2}}\d{{6}}\([\da]\)){_END}"
)
_CARD_LABEL = (
    _word("(?:credit|debit|bank) card|card (?:number|no)|visa|mastercard|amex") + "|行卡|信用卡|借记卡|卡号"
)
_CVV_LABEL = _word("cv[vc]2?|security code") + "|安全码|卡背面的?后?[三3]位"
_ISSUED = re.compile(r"4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6\d{15,18}")


def _is_card(text: str) -> bool:
    digits = re.sub(r"\D", "", text)
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0 and _ISSUED.fullmatch(digits) is not None


def _is_random(text: str) -> bool:
    """Keys switch between capitals, small letters and digits far more often than names do."""
    return bool(re.search(r"\d", text)) and len(re.findall(r"[A-Z]+|[a-z]+|\d+", text)) > 0.42 * len(text)


# What it is called, where it is (the group is the secret itself), and any further test.
_RULES: list[tuple[str, str, Callable[[str], bool] | None]] = [
    ("a card number", r"(?<!\d)(\d{13,19})(?!\d)", _is_card),
    ("a card number", r"(?<!\d)(?=(\d{4}(?:[ .-]{1,3}\d{4}){3})(?!\d))", _is_card),
    ("a card number", r"(?<!\d)(\d{4}(?:[ .-]\d{4}){3}[ .-]\d{1,3})(?!\d)", _is_card),
    ("a card number", r"(?<!\d)(\d{4}[ .-]\d{6}[ .-]\d{4,5})(?!\d)", _is_card),
    ("a card number", rf"(?:{_CARD_LABEL}){_GAP}(?<!\d)(\d{{4}}(?:[ -]?\d){{11,15}})", None),
    ("a card's security code", rf"(?:{_CVV_LABEL}){_GAP}{_START}(\d{{3,4}}){_END}", None),
    (
        "an identity number",
        r"(?<!\d)([1-8]\d{5}[ -]?(?:19|20)\d\d[ -]?(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])[ -]?\d{3}[\dx])(?!\d)",
        None,
    ),
    ("an identity number", r"(?<![\d+])(?<!\d[ -])(\d{3}([ .-])\d\d\2\d{4})(?![ -]?\d{3}|\d)", None),
    ("an identity number", rf"(?:{_ID_LABEL}){_ID_GAP}({_ID_VALUE})", None),
    ("an identity number", rf"({_ID_VALUE}){_IS_MY}(?:{_ID_LABEL})", None),
    ("a one-time code or PIN", rf"(?:{_CODE_LABEL}){_GAP}({_CODE})", None),
    ("a one-time code or PIN", rf"(?:{_CODE_LABEL})(?:{_IS}|\s*)({_MIXED_CODE})", None),
    ("a one-time code or PIN", rf"(?:{_BARE_CODE})(?:{_GAP}{_IS}|\s*)({_CODE})", None),
    ("a one-time code or PIN", rf"({_CODE}){_IS_MY}(?:{_CODE_LABEL}|code)", None),
    ("a one-time code or PIN", rf"(?:use|enter) ({_CODE}) to (?:log ?in|sign in|verify|unlock)", None),
    ("a password", r"密[码碼]([a-z][!-~]{5,})", None),
    ("a password", rf"log-?in{_OF}{_IS}[!-~]{{1,100}} / ({_TOKEN})", None),
    ("a password", rf"(?:{_PASSWORD}){_OF}{_IS}(?!\s|{_ABOUT})({_PHRASE})", None),
    ("a password", rf"(?:{_PASSWORD}){_OF}(?:{_CHANGED}|{_NAMELY}|{_IS}|[\s,-]*)({_TOKEN})", None),
    ("a password", rf"(?<![!-~])({_TOKEN}){_IS_MY}(?:{_PASSWORD})(?! manager|管理)", None),
    ("a password", r"://[^\s:/@]{1,100}:([^\s/@]{1,200})@", None),
    (
        "a key or token",
        r"(?<![a-z0-9])((?-i:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|whsec_)(?=[\w-]{0,64}(?-i:[\dA-Z]))"
        r"[a-z0-9_-]{12,}|sk-[a-z]{20,}|(?-i:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}"
        r"|eyJ(?:(?![_-]eyJ)[\w-]){8,}+\.[\w-]{8,}\.[\w-]*))",
        None,
    ),
    ("a key or token", r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*)", None),
    ("a key or token", rf"(?:{_KEY_LABEL}){_OF}(?:{_IS}|\s*)(?=[!-~]{{8}})({_TOKEN}|[a-z]{{20,}})", None),
    ("a key or token", r"(?<![!#-&*-9;?-~])([a-z0-9+/_-]{32,})", _is_random),
]  # fmt: skip


# A rule that spells out one of these groups of labels cannot match without one of the group's words.
_HINTS = {
    _CARD_LABEL: "card visa amex 卡",
    _CVV_LABEL: "cvv cvc security 码 卡",
    _ID_LABEL: "ssn itin ein social passport insurance licen id tax 证 證 照 号",
    _CODE_LABEL: "code otp 2fa mfa pin 码 碼 口令",
    _BARE_CODE: "code",
    _PASSWORD: "pass pw phrase 密 口令 助记词",
    _KEY_LABEL: "key token secret bearer 钥 令牌",
    "(?:use|enter)": "use enter",
    "密[码碼]": "密",
    "log-?in(?: (?:for": "login log-in",
    "://": "://",
    "github_pat_": "k- k_ gh github_pat_ glpat- xox hf_ npm_ whsec_ akia asia aiza eyj",
    "-----BEGIN": "-----begin",
}
_NEEDS = [
    next((words.split() for part, words in _HINTS.items() if part in rule), []) for _, rule, _ in _RULES
]


def _secrets(plain: str) -> Iterator[tuple[str, int, int]]:
    lower = plain.lower()
    digits = sum(map(lower.count, "0123456789"))
    for (name, pattern, confirms), hints in zip(_RULES, _NEEDS, strict=True):
        if name not in ("a password", "a key or token") and digits < (1 if hints else 9):
            continue
        if (hints and not any(map(lower.__contains__, hints))) or not (hints or digits):
            continue
        # Compiled on first use, and cached by `re`.
        for found in re.finditer(pattern, plain, re.IGNORECASE | re.ASCII):
            if confirms is None or confirms(found[1]):
                # A full stop stays, or the next sentence would be taken for part of this one.
                yield name, found.start(1), found.end(1) - found[1].endswith(".")


def refuse_secrets(text: str) -> None:
    """Raises if the text holds a secret. The error never repeats it."""
    for name, _, _ in _secrets(fold(text)):
        raise Invalid(
            f"This looks like it contains {name}, which is never kept as a memory. Leave that part out.",
            code="sensitive_content",
        )


def without_secrets(summary: str) -> str:
    """Drops each sentence that holds a secret, since what surrounds one often gives it away."""
    from threadkeep.memory.similarity import sentences

    return "".join(sentence for sentence in sentences(redact(summary)) if WITHHELD not in sentence).strip()


def redact(text: str) -> str:
    """The text with each secret replaced. A text with none is returned as it is."""
    spans = sorted((start, end) for _, start, end in _secrets(fold(text)))
    if not spans:
        return text
    kept, done = [], 0
    for start, end in as_written(text, spans):
        if start >= done:
            kept += [text[done:start], WITHHELD]
        done = max(done, end)
    return "".join([*kept, text[done:]])
