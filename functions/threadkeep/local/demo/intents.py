"""Reads the tool calls that a sentence asks for."""

import re

from threadkeep.local.demo.conversation import Call

_AMOUNT = r"[$¥￥€£]?\s?(?P<amount>\d{1,3}(?:,\d{3}){1,4}(?:\.\d+)?|\d{1,15}(?:\.\d+)?)(?![.,]?\d)"
_MONEY_EN = _AMOUNT + r"(?:\s?(?:dollars?|bucks|yuan|euros?|pounds?|usd|rmb|cny|eur|元))?"
_MONEY_ZH = _AMOUNT + r"\s?(?P<scale>[百千万]?)\s?(?:元|块钱|块)?"
_VERB_ZH = r"(?:转账|转帐|转|汇款|汇|支付|付款|付|打)\s?"
_PAYEE_EN = r"(?P<to>[^\s,，。!?;].{0,60}?)"
_PAYEE_ZH = r"(?P<to>[^\s,，。！？；][^,，。！？；]{0,30}?)"
_END = r"(?:\s+(?:please|for\s.*|(?:right )?now|today|thanks|thank you)|\s*(?:吧|[好行]吗|可以吗|谢谢))*[\s.!?。！？]*$"
# Each must match to the end of its clause: an amount that is only partly understood is not an amount.
_TRANSFERS = [
    re.compile(pattern + _END, re.IGNORECASE)
    for pattern in (
        rf"\b(?:transfer|send|pay|wire)\s+{_MONEY_EN}\s+to\s+{_PAYEE_EN}\b",
        rf"\b(?:transfer|send|pay|wire)\s+(?:to\s+)?(?!me\b){_PAYEE_EN}(?<!\d)(?:\s+back)?\s+{_MONEY_EN}",
        rf"[给向]\s?{_PAYEE_ZH}\s?{_VERB_ZH}{_MONEY_ZH}",
        rf"{_VERB_ZH}{_MONEY_ZH}\s?[给到]\s?{_PAYEE_ZH}",
        rf"{_VERB_ZH}给\s?{_PAYEE_ZH}\s?(?<![\d.-]){_MONEY_ZH}",
    )
]
_CLAUSES = re.compile(
    r"[;；，。\n]|,(?!\d)|(?<!\b[DM]r)(?<!\bMs)(?<!\bMrs)[.!?]\s|\s(?:and then|and|then)\s|然后",
    re.IGNORECASE,
)
# "and 200 to Alice" shares the verb of the transfer before it.
_ANOTHER = re.compile(rf"\s*{_MONEY_EN}\s+to\s", re.IGNORECASE)
# A refusal, a question about a transfer, or one amount for several people.
_NO_REQUEST = re.compile(
    r"\b(?:don['’]?t|not|never|cancel|did|didn['’]t|why|how|should|each)\b|不要|不用|别[给向转]|取消|为什么|怎么|各",
    re.IGNORECASE,
)
_SCALES = {"百": 100, "千": 1000, "万": 10000}

ABOUT_MONEY = re.compile(
    r"\b(?:transfer|pay|send money|send \W?\d+)\b|转账|转钱|汇款|给.{1,30}转|转.{1,30}给", re.IGNORECASE
)
ABOUT_WEATHER = re.compile(
    r"\b(?:weather|forecast|temperature|rain(?:ing)?|snowing|(?<=it )snow|(?<=going to )snow)\b"
    r"|天气|气温|下[雨雪]|多少度",
    re.IGNORECASE,
)
_REMARK = re.compile(r"\bI (?:like|love|prefer|hate)\b|喜欢|讨厌|天气(?:真|很|不错)", re.IGNORECASE)
_WEEK = re.compile(
    r"\b(?:week(?:end|ly)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day|[4-7]|seven)\b|[这本下一]周|周[末一二三四五六日]|星期|[4-7四五六七]\s?[天日]",
    re.IGNORECASE,
)
_DAYS = re.compile(r"\b(?:forecast|tomorrow|days?)\b|[23两三几明后]\s?[天日]|未来|预报", re.IGNORECASE)
_NOT_A_CITY_EN = re.compile(
    r"(?:\b(?:what|how|is|will|it|be|going|to|the|like|weather|forecast|temperature|rain|raining|in|for|at|of"
    r"|over|right|now|today|tomorrow|this|next|coming|few|week|weekly|weekend|days?|three|seven|\d+|please"
    r"|tell|show|give|me|a|about|and|current|can|could|you|hi|hey|hello|check|thanks|tonight|snow|snowing"
    r"|on|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b(?:['’]s)?-?|[?!.？])",
    re.IGNORECASE,
)
_NOT_A_CITY_ZH = re.compile(
    r"你好|能不能|^能|可以|请问|请|帮我|我想知道|告诉我|查询|查|看看|一下|现在|目前|[今明后][天晚]|这(?=[两几])|(?:周|星期)[一二三四五六日天]|未来|最近|接下来|[这本下一]周末?|一个?星期"
    r"|[\d两三四五六七几]\s?[天日]|会不会|会(?=下[雨雪])|天气|预报|气温|下[雨雪]|好不好|好吗|咋样|怎么样|怎样|如何|多少度?|是|的|[吗呢？。！]"
)


def transfers(sentence: str) -> list[Call]:
    calls: list[Call] = []
    requested = False
    for part in _CLAUSES.split(sentence):
        clause = f"transfer {part}" if requested and _ANOTHER.match(part) else part
        match = next(filter(None, (pattern.search(clause) for pattern in _TRANSFERS)), None)
        requested = bool(match) and not _NO_REQUEST.search(clause)
        if match and requested:
            scale = _SCALES.get(match.groupdict().get("scale", ""), 1)
            amount = round(float(match["amount"].replace(",", "")) * scale, 8)
            whole = int(amount) if amount.is_integer() else amount
            calls.append(Call("transfer", {"to": match["to"].strip(), "amount": whole}))
    return calls


def weather(sentence: str) -> list[Call]:
    """The city is what remains of the question once its other words are taken out."""
    clauses = re.split(r"[;；，。？\n]|[?!]\s|\s(?:and then|and|then)\s", sentence)
    clause = next(filter(ABOUT_WEATHER.search, clauses), "")
    after_in = re.split(
        r"\b(?:in|at|(?<=weather )for|(?<=forecast )for)\s(?!the\b|\d|today|tomorrow)", clause, maxsplit=1
    )[-1]
    city = " ".join(_NOT_A_CITY_EN.sub(" ", _NOT_A_CITY_ZH.sub("", after_in)).split()).strip(", ")
    if not city or _REMARK.search(clause):
        return []
    span = "7_days" if _WEEK.search(clause) else "3_days" if _DAYS.search(clause) else "now"
    return [Call(f"weather_{span}", {"city": city})]
