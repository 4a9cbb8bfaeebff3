"""Picks the demo model's reply."""

import json
import re

from threadkeep.local.demo import intents, memories
from threadkeep.local.demo.conversation import Conversation, Reply
from threadkeep.local.demo.tool_results import report
from threadkeep.memory.similarity import sentences

_ASKS_NAME = re.compile(
    r"\bwhat\b.{0,200}\bmy name\b|\bwho am i\b|\b(?:know|remember|recall) my name\W*$"
    r"|我叫(?:什么|啥)|我的名字[是叫]?(?:什么|啥)|我是谁|记得我的名字",
    re.IGNORECASE,
)
_GIVES_NAME = re.compile(
    r"(?:(?i:\bmy name(?: is|['’]s) |\bcall me )|我叫(?!了)|我的名字[是叫])\s*(.{1,40}?)(?:\s+and\b|[,.!?，。！？\n]|$)"
    r"|\bI(?:'m|’m| am) ([A-Z]\w+)(?:[,.!]|$)"
)


def reply_to(conversation: Conversation) -> Reply:
    if conversation.schema_name == "memories":
        return Reply(json.dumps(memories.findings(json.loads(conversation.question)), ensure_ascii=False))
    if conversation.instructions.startswith("Summarise this conversation"):
        so_far = re.match("Summary so far: (.*)", conversation.question)
        said = re.findall("^human: (.*)", conversation.question, re.MULTILINE)
        return Reply(memories.summary(so_far[1] if so_far else "", said))
    if results := conversation.results():
        return Reply("\n".join(report(conversation, call, result) for call, result in results))
    for rule in (memories.keep_or_drop, _use_tools, _names, memories.look_back, memories.answer, _files):
        if reply := rule(conversation):
            return reply
    return _hint(conversation)


def _use_tools(conversation: Conversation) -> Reply | None:
    wanted = intents.transfers(conversation.question) + intents.weather(conversation.question)
    if missing := [call.name for call in wanted if call.name not in conversation.tools]:
        return Reply(
            conversation.say(
                f"I did nothing: this agent has no {missing[0]} tool.",
                f"我没有执行任何操作：这个智能体没有 {missing[0]} 工具。",
            )
        )
    return Reply(calls=wanted) if wanted else None


def _name_in(sentence: str) -> str | None:
    match = None if _ASKS_NAME.search(sentence) else _GIVES_NAME.search(sentence)
    return (match[1] or match[2]) if match else None


def _names(conversation: Conversation) -> Reply | None:
    say = conversation.say
    if name := _name_in(conversation.question):
        return Reply(say(f"Nice to meet you, {name}.", f"你好，{name}！"))
    if not _ASKS_NAME.search(conversation.question):
        return None
    summary = conversation.instructions.partition("Summary of the earlier conversation")[2].split("\n")[1:2]
    said = [each for text in (*summary, *conversation.said) for each in sentences(text)]
    if name := next(filter(None, map(_name_in, reversed(said))), None):
        return Reply(say(f"You said your name is {name}.", f"你说你叫{name}。"))
    return Reply(
        say("You have not told me your name in this thread.", "在这个对话里，你还没有告诉我你的名字。")
    )


def _files(conversation: Conversation) -> Reply | None:
    if not (names := ", ".join(conversation.files)):
        return None
    return Reply(
        conversation.say(
            f"I received {names}, but the demo model cannot look at files. Set OPENAI_API_KEY for one that can.",
            f"我收到了 {names}，但演示模型看不懂文件。设置 OPENAI_API_KEY 可换成真实模型。",
        )
    )


def _hint(conversation: Conversation) -> Reply:
    say, question, tools = conversation.say, conversation.question, conversation.tools
    transfer = say('"Transfer 300 to 张三"', "“给张三转300元”")
    weather = say('"What is the weather in Paris?"', "“北京天气怎么样”")
    if "transfer" in tools and intents.ABOUT_MONEY.search(question):
        return Reply(
            say(
                f"I have not sent anything. Give a payee and an amount in digits: {transfer}.",
                f"我没有转账。如需转账，请给出收款人和数字金额，例如{transfer}。",
            )
        )
    if "weather_now" in tools and intents.ABOUT_WEATHER.search(question):
        return Reply(say(f"Which city? Ask like this: {weather}", f"哪个城市？可以这样问：{weather}"))
    allergy = say(
        '"I am allergic to peanuts", then "Order dinner" in a new thread',
        "“我对花生过敏”，然后在新对话里说“帮我点晚餐”",
    )
    examples = [
        say('"My name is Sam", then "What is my name?"', "“我叫张三”，然后问“我刚才说我叫什么”"),
        *([weather] if "weather_now" in tools else []),
        *([transfer] if "transfer" in tools else []),
        *([allergy] if "remember" in tools else []),
    ]
    opening = say(
        "I am Threadkeep's demo model and follow a few rules. "
        "Set OPENAI_API_KEY or OPENAI_BASE_URL for a real one. Try:",
        "我是 Threadkeep 的演示模型，只懂几条规则。"
        "设置 OPENAI_API_KEY 或 OPENAI_BASE_URL 可换成真实模型。试试：",
    )
    return Reply("\n- ".join([opening, *examples]))
