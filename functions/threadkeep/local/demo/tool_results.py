"""Puts a tool's result into words. A result that it does not know is quoted, never taken for a success."""

import json
import re
from contextlib import suppress
from typing import Any

from threadkeep.approvals.resume_plan import EXPIRED, WITHDRAWN
from threadkeep.authoring.conversation_search import NOTHING
from threadkeep.local.demo.conversation import Call, Conversation

_SKY = {
    "clear": "晴",
    "mostly clear": "晴间多云",
    "partly cloudy": "多云",
    "overcast": "阴",
    "fog": "雾",
    "drizzle": "毛毛雨",
    "freezing rain": "冻雨",
    "light rain": "小雨",
    "rain": "中雨",
    "heavy rain": "大雨",
    "light snow": "小雪",
    "snow": "中雪",
    "heavy snow": "大雪",
    "showers": "阵雨",
    "snow showers": "阵雪",
    "thunderstorm": "雷雨",
    "thunderstorm with hail": "雷雨伴有冰雹",
}

_EDITED = re.compile(r"The approver edited this call\. Its arguments became (.*)\.\n")
_REJECTED = r"The call to `transfer` was rejected and did not run\."
# A result's pattern, then what to say in English and in Chinese. The first that matches from the start wins.
_TRANSFER = [
    (
        r"Transferred (?P<amount>\S+) to (?P<to>.*) \(demo ledger.*",
        "Transferred {amount} to {to}, in the demo ledger. No real money moved.",
        "已给{to}转账{amount}元（演示账本，没有真实资金变动）。",
    ),
    (
        r"Transferred (?P<amount>\S+) to (?P<to>.*) \(an example.*",  # The tool that `init` writes.
        "Transferred {amount} to {to} (an example: no money moved).",
        "已给{to}转账{amount}元（示例，没有真实资金变动）。",
    ),
    (
        r"Transferred (?P<amount>\S+) to (?P<to>.*)\.$",
        "Transferred {amount} to {to}.",
        "已给{to}转账{amount}元。",
    ),
    (
        rf"{_REJECTED} Reason: {re.escape(EXPIRED)}",
        "The request to send {amount} to {to} expired before anyone approved it. Nothing was paid.",
        "给{to}转账{amount}元的请求已过期，没有付款。",
    ),
    (
        rf"{_REJECTED} Reason: {re.escape(WITHDRAWN)}",
        "You withdrew the request to send {amount} to {to}. Nothing was paid.",
        "你已撤回给{to}转账{amount}元的请求，没有付款。",
    ),
    (
        rf"{_REJECTED} Reason: (?P<why>.*)\nDo not retry",
        "The transfer of {amount} to {to} was rejected ({why}). Nothing was paid.",
        "给{to}转账{amount}元的请求被拒绝（{why}），没有付款。",
    ),
    (
        _REJECTED,
        "The transfer of {amount} to {to} was rejected. Nothing was paid.",
        "给{to}转账{amount}元的请求被拒绝，没有付款。",
    ),
    (
        r"The tool did not run\. The approver answered in its place: (?P<why>.*)",
        "I did not send {amount} to {to}. The approver answered: {why}",
        "我没有给{to}转账。审批人回复：{why}",
    ),
    (
        r"A person confirmed that this call took effect",
        "A person confirmed that the transfer of {amount} to {to} went through.",
        "已有人确认，给{to}的{amount}元转账已完成。",
    ),
    (
        r"It is not known whether|.* Whether an earlier attempt took effect is not known",
        "It is not known whether the transfer of {amount} to {to} went through. Check before you send again.",
        "无法确定给{to}的{amount}元转账是否成功。请先核实，再决定是否重转。",
    ),
    (
        r"(?:The transfer failed:|The call did not run, because) (?P<why>.*)",
        "The transfer of {amount} to {to} failed: {why}",
        "给{to}转账{amount}元失败：{why}",
    ),
]


def report(conversation: Conversation, call: Call, result: str) -> str:
    if call.name.startswith("weather_"):
        with suppress(ValueError, KeyError, TypeError):
            return _weather(conversation, json.loads(result))
        return conversation.say(result, f"没有查到天气：{result}")
    if call.name == "transfer" and (words := _transfer(conversation, call, result)):
        return words
    if call.name == "remember" and result.startswith("Remembered"):
        fact = call.args["content"]
        return conversation.say(f"I will remember: {fact}.", f"记住了：{fact}。")
    if call.name == "forget" and result == "Forgotten.":
        return conversation.say("I have forgotten that.", "已经忘掉了。")
    if call.name == "search_conversations" and (words := _found(conversation, result)):
        return words
    return conversation.say(f"The {call.name} tool said: {result}", f"{call.name} 工具返回：{result}")


def _found(conversation: Conversation, result: str) -> str | None:
    say = conversation.say
    if result == NOTHING:
        return say("I found nothing about that in our conversations.", "在我们的对话里没有找到相关内容。")
    if not (block := re.search(r"<messages>\n(.*?)\n</messages>", result, re.DOTALL)):
        return None
    found = [json.loads(line) for line in block[1].split("\n")]
    # Its own answers mostly repeat the user, or list its rules.
    best = ([each for each in found if each["role"] == "user"] or found)[:3]
    who = {"user": say("you said", "你说"), "assistant": say("I said", "我说")}
    lines = [f"{each['said_at'][:10]}, {who[each['role']]}: {each['text']}" for each in best]
    return "\n- ".join([say("I found this:", "我找到了："), *lines])


def _transfer(conversation: Conversation, call: Call, result: str) -> str | None:
    args, opening = call.args, ""
    if edited := _EDITED.match(result):
        args, result = json.loads(edited[1]), result[edited.end() :]
        opening = conversation.say("The approver edited the transfer. ", "审批人修改了这笔转账。")
    for pattern, english, chinese in _TRANSFER:
        if match := re.match(pattern, result, re.DOTALL):
            words = conversation.say(english, chinese)
            return opening + words.format_map({"to": "?", "amount": "?"} | args | match.groupdict())
    return None


def _weather(conversation: Conversation, found: dict[str, Any]) -> str:
    def sky(reading: dict[str, Any]) -> str:
        return conversation.say(reading["sky"], _SKY.get(reading["sky"], "未知"))

    def degrees(value: float | None) -> str:
        return "?" if value is None else f"{value:g}°C"

    if now := found.get("now"):
        place, real, felt = found["place"], degrees(now["temperature_c"]), degrees(now["feels_like_c"])
        return conversation.say(
            f"{place}: {sky(now)}, {real}, feels like {felt}.", f"{place}：{sky(now)}，{real}，体感 {felt}。"
        )
    days = [f"{d['time']} {sky(d)} {degrees(d['low_c'])} ~ {degrees(d['high_c'])}" for d in found["days"]]
    return "\n".join([found["place"], *days])
