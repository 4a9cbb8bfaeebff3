"""Says a fault in a person's words, in English or Chinese: which field, and what is wanted there."""

import json
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field

from threadkeep.approvals import faults
from threadkeep.approvals.faults import Fault, Path, Schema

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = ("en", "zh")

_RULES = {
    "type": ("Enter {}.", "请填写{}。"),
    "enum": ("Choose {}.", "请选择{}。"),
    "required": ("Fill this in.", "请填写此项。"),
    "minimum": ("Enter {} or more.", "请填写不小于 {} 的数。"),
    "maximum": ("Enter {} or less.", "请填写不大于 {} 的数。"),
    "exclusiveMinimum": ("Enter more than {}.", "请填写大于 {} 的数。"),
    "exclusiveMaximum": ("Enter less than {}.", "请填写小于 {} 的数。"),
    "multipleOf": ("Enter a multiple of {}.", "请填写 {} 的倍数。"),
    "minLength": ("Write at least {} character{s}.", "请至少填写 {} 个字符。"),
    "maxLength": ("Shorten this to {} character{s} or fewer.", "请缩短到 {} 个字符以内。"),
    "pattern": ("This is not in the form that is asked for.", "格式不正确，请按要求填写。"),
    "example": ("Write it like this example: {}", "请参照此示例填写：{}"),
    "format": ("Enter {}.", "请填写{}。"),
    "minItems": ("List at least {} item{s}.", "请至少列出 {} 项。"),
    "maxItems": ("List at most {} item{s}.", "最多只能列出 {} 项。"),
    "uniqueItems": ("List each item only once.", "请去掉重复的项。"),
    "unevaluatedItems": ("Leave out the items that were not asked for.", "请去掉多余的项。"),
    "contains": ("Include an item of the kind that is asked for.", "请至少包含一个符合要求的项。"),
    "minContains": (
        "Include at least {} item{s} of the kind that is asked for.",
        "请至少包含 {} 个符合要求的项。",
    ),
    "maxContains": (
        "Include at most {} item{s} of the kind that is asked for.",
        "最多只能包含 {} 个此类的项。",
    ),
    "minProperties": ("Fill in at least {} field{s}.", "请至少填写 {} 个字段。"),
    "maxProperties": ("Fill in at most {} field{s}.", "最多只能填写 {} 个字段。"),
    "additionalProperties": (
        "There is no such field. Check its spelling, or leave it out.",
        "没有这个字段，请检查拼写或将其删除。",
    ),
    "unevaluatedProperties": ("Leave out the fields that were not asked for.", "请去掉多余的字段。"),
    "propertyNames": ("A field cannot have this name.", "字段不能使用这个名称。"),
    "anyOf": ("Do one of these. {}", "请满足以下任一要求。{}"),
    "oneOf": (
        "This fits more than one of the options. Make it fit just one.",
        "此内容同时符合多个选项，请只符合其中一个。",
    ),
    "not": ("This value is not allowed. Enter another.", "不能使用这个值，请换一个。"),
    # Not from a schema.
    "json": (
        "This is not valid JSON. Check the quotes, commas and brackets near line {}, character {}.",
        "这不是有效的 JSON。请检查第 {} 行第 {} 个字符附近的引号、逗号和括号，它们须为英文半角。",
    ),
    "decimals": ("Use at most {} decimal place{s}.", "最多只能有 {} 位小数。"),
    "digits": ("Use at most {} digit{s}.", "最多只能有 {} 位数字。"),
    "past": ("Enter a date in the past.", "请填写过去的日期。"),
    "future": ("Enter a date in the future.", "请填写将来的日期。"),
    "from": ("Enter {} or later.", "请填写不早于 {} 的日期。"),
    "until": ("Enter {} or earlier.", "请填写不晚于 {} 的日期。"),
    "after": ("Enter a date after {}.", "请填写晚于 {} 的日期。"),
    "before": ("Enter a date before {}.", "请填写早于 {} 的日期。"),
    "timezone": (
        "Add a time zone, as in 2027-03-31T14:30:00Z.",
        "请加上时区，如 2027-03-31T14:30:00+08:00。",
    ),
    # The words of the graph's own validator.
    "custom": ("{}", "{}"),
}
_WORDS = {
    "answer": ("Your answer", "你的回答"),
    "item": ("item {}", "第 {} 项"),
    "colon": (": ", "："),
    "comma": (", ", "、"),
    "or": (" or ", "或"),
    "quoted": ("“{}”", "“{}”"),
    "more": ("another of the choices", "其他选项"),
    "string": ("text", "文字"),
    "integer": ("a whole number", "整数"),
    "number": ("a number", "数字"),
    "boolean": ("yes (true) or no (false)", "是（true）或否（false）"),
    "array": ("a list in square brackets, [ ]", "用方括号 [ ] 括起的列表"),
    "object": (
        'named fields in braces, such as {"name": "value"}',
        '用花括号括起的字段（如 {"名称": "值"}）',
    ),
    "null": ("null", "空值（null）"),
    "date": ("a date, such as 2027-03-31", "日期，如 2027-03-31"),
    "date-time": (
        "a date and a time, such as 2027-03-31T14:30:00Z",
        "日期和时间，如 2027-03-31T14:30:00+08:00",
    ),
    "time": ("a time, such as 14:30", "时间，如 14:30"),
    "duration": ("a length of time, such as 01:30:00", "时长，如 01:30:00"),
    "uuid": ("a UUID, which has 32 digits and letters from a to f", "由 32 位数字和字母 a 至 f 组成的 UUID"),
    "uri": ("a web address, such as https://example.com", "网址，如 https://example.com"),
    "email": ("an email address, such as name@example.com", "邮箱地址，如 name@example.com"),
    "ipv4": ("an IP address, such as 192.0.2.1", "网络地址（IPv4），如 192.0.2.1"),
    "ipv6": ("an IP address, such as 2001:db8::1", "网络地址（IPv6），如 2001:db8::1"),
}
_MOST_CHOICES = 12


class FieldError(BaseModel):
    path: list[str | int] = Field(description="Within the `value` or the `args`.", examples=[["boxes"]])
    rule: str = Field(description="Mostly a keyword of JSON Schema.", examples=["minimum"])
    label: str = Field(description="The field, as a person knows it.", examples=["Boxes"])
    message: str = Field(description="What is wanted, in plain English.", examples=["Enter 1 or more."])


def for_api(found: list[Fault], titles: Schema | None) -> list[FieldError]:
    return [
        FieldError(
            path=[step if isinstance(step, int) else step[:100] for step in fault.path],
            rule=fault.rule,
            label=label(fault.path, titles, "en"),
            message=wanted(fault, titles, "en"),
        )
        for fault in found
    ]


def label(path: Path, titles: Schema | None, language: Language) -> str:
    """A field goes by its title in the schema `titles`, and otherwise by its key."""
    names = [
        _word("item", language).format(step + 1)
        if isinstance(step, int)
        else str(faults.at(titles or {}, path[: place + 1]).get("title") or step)[:100]
        for place, step in enumerate(path)
    ]
    if not path or isinstance(path[0], int):
        names.insert(0, _word("answer", language))
    return " › ".join(names)


def wanted(fault: Fault, titles: Schema | None, language: Language) -> str:
    rule, expected = fault.rule, fault.expected
    sentence = _RULES.get(rule, _RULES["not"])[LANGUAGES.index(language)]
    if rule in ("type", "format"):
        return sentence.format(_one_of([_word(each, language) for each in _listed(expected)], language))
    if rule == "enum":
        choices = [_word("quoted", language).format(_written(each)) for each in expected[:_MOST_CHOICES]]
        more = [_word("more", language)] if expected[_MOST_CHOICES:] else []
        return (
            sentence.format(_one_of(choices + more, language))
            if choices
            else wanted(Fault((), "not"), None, language)
        )
    if rule == "anyOf":
        return sentence.format(" ".join(_option(each, fault.path, titles, language) for each in expected))
    return sentence.format(*map(_written, _listed(expected)), s="" if expected == 1 else "s")


def _option(fault: Fault, within: Path, titles: Schema | None, language: Language) -> str:
    named = "" if fault.path == within else label(fault.path, titles, language) + _word("colon", language)
    return named + wanted(fault, titles, language)


def _word(key: str, language: Language) -> str:
    return _WORDS[key][LANGUAGES.index(language)]


def _listed(expected: Any) -> list[Any]:
    return expected if isinstance(expected, list) else [expected]


def _one_of(parts: list[str], language: Language) -> str:
    first = _word("comma", language).join(parts[:-1])
    return _word("or", language).join(filter(None, [first, parts[-1]]))


def _written(value: Any) -> str:
    if isinstance(value, float):
        # Neither 1.0 nor 1e-08 is how a person writes a number.
        value = format(Decimal(repr(value)).normalize(), "f")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else text[:299] + "…"
