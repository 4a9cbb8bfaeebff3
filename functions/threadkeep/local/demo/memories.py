"""What the demo model does with long-term memory: in a chat, and when asked for facts or a summary."""

import json
import re
from typing import Any

from threadkeep.local.demo.conversation import HAN, Call, Conversation, Reply
from threadkeep.memory.similarity import key_terms, sentences

_ALLERGY = re.compile(r"\bI(?:'m|’m| am) allergic to (.+)|我对(.{1,200}?)过敏", re.IGNORECASE)
_HOME = re.compile(
    r"\bI(?:['’]ve| have)? (?:live in|moved to) .+|我(?:现在|已经)?(?:住在|搬到|搬去).+", re.IGNORECASE
)
_TASTE = re.compile(
    r"\bI (?:like|love|prefer|hate|(?:don['’]t|do not) like) .+|我(?:不?喜欢|爱吃|不吃).+", re.IGNORECASE
)
_REMEMBER = re.compile(
    r"(?:please )?(?:remember|don['’]t forget)(?: that|:)? (.+)|请?(?:帮我)?记住[:：，,]?\s*(.+)",
    re.IGNORECASE,
)
_FORGET = re.compile(r"(?:please )?forget (.+)|请?(?:忘记|忘掉|忘了)(.+)", re.IGNORECASE)
_MEAL = re.compile(
    r"\b(?:dinner|lunch|breakfast|meal|food|eat)\b|[早午晚][饭餐]|点[餐菜]|外卖|吃什么", re.IGNORECASE
)
_ASKS = re.compile(r"\b(?:know|remember) about me\b|记得.{0,6}(?:什么|哪些)|了解我", re.IGNORECASE)
_RECALLS = re.compile(
    r"\bwhat did (?:I|we|you) (?:say|tell (?:you|me)|discuss|decide|recommend)(?: about| on| for)? (.+)"
    r"|\bsearch (?:my|our) (?:conversations|chats) for (.+)"
    r"|(?:之前|以前|上次)(?:说|聊|提)(?:过|到)?(?:关于)?(.+?)(?:的)?(?:什么|吗|[?？]|$)",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"[?？吗]\s*$|什么|哪里|哪儿")
_SUMMARY_CHARACTERS = 400


def recalled(conversation: Conversation) -> list[dict[str, str]]:
    """The facts in the prompt, without the summaries of other threads."""
    block = re.search(r"<memories>\n(.*?)\n</memories>", conversation.instructions, re.DOTALL)
    memories = map(json.loads, block[1].split("\n") if block else [])
    return [memory for memory in memories if "summary_as_of" not in memory]


def keep_or_drop(conversation: Conversation) -> Reply | None:
    question = conversation.question.strip()
    if (told := _FORGET.match(question)) and "forget" in conversation.tools:
        if found := _closest(conversation, told[1] or told[2]):
            return Reply(calls=[Call("forget", {"id": found["id"]})])
        return Reply(conversation.say("I found no such memory.", "我没有找到这条记忆。"))
    if "remember" not in conversation.tools:
        return None
    told = None if _QUESTION.search(question) else _REMEMBER.match(question)
    facts = [_bare(told[1] or told[2])] if told else _statements(question, _ALLERGY)
    return Reply(calls=[Call("remember", {"content": fact}) for fact in facts]) if facts else None


def look_back(conversation: Conversation) -> Reply | None:
    asked = _RECALLS.search(conversation.question) if "search_conversations" in conversation.tools else None
    topic = asked and _bare(asked[1] or asked[2] or asked[3])
    return Reply(calls=[Call("search_conversations", {"query": topic})]) if topic else None


def answer(conversation: Conversation) -> Reply | None:
    say, question = conversation.say, conversation.question
    known = [memory["content"] for memory in recalled(conversation)]
    if "remember" in conversation.tools and _statements(question, _HOME, _TASTE):
        return Reply(
            say(
                "Noted. The memory job will keep that, once this thread has been quiet for a while.",
                "好的。这个对话空闲一段时间后，记忆任务会记下这条信息。",
            )
        )
    if _MEAL.search(question):
        said = _statements("\n".join(known + conversation.said), _ALLERGY)
        avoid = ", ".join(dict.fromkeys(m[1] or m[2] for m in map(_ALLERGY.search, said) if m))
        warning = say(
            f" You are allergic to {avoid}, so ask for none.", f"你对{avoid}过敏，点餐时请备注不要放。"
        )
        idea = say("I cannot place orders, but how about noodles?", "我不能下单，不过可以试试面条。")
        return Reply(idea + (warning if avoid else ""))
    if _QUESTION.search(question) and (found := _closest(conversation, question)):
        known = [found["content"]]
    elif not _ASKS.search(question):
        return None
    if not known:
        return Reply(say("No memories came with this question.", "这次提问没有带出任何记忆。"))
    return Reply("\n- ".join([say("You told me:", "你告诉过我："), *known]))


def findings(material: dict[str, Any]) -> dict[str, Any]:
    """The memory job's answer. A fact is kept in the user's own words."""
    said = [message["text"] for message in material["new_messages"] if message["role"] == "user"]
    stated = [text for text in said if not _FORGET.match(text)]
    known = {fact["content"]: fact["id"] for fact in material["known_facts"]}
    old_home = next((known[content] for content in known if _HOME.match(content)), None)
    changes = [
        _change(fact, "leave" if fact in known else "add", known.get(fact))
        for fact in _statements("\n".join(stated), _ALLERGY, _TASTE)
    ]
    for home in _statements("\n".join(stated), _HOME)[-1:]:
        # Said so that "Where do I live?" has a word in common with it.
        now = re.sub(r"搬[到去](.+?)了?$", r"住在\1", re.sub(r"(?i)^I.*? moved to", "I live in", home))
        changes.append(_change(home, "update" if old_home else "add", old_home) | {"content": now})
    return {"summary": summary(material["summary_so_far"], said), "changes": changes}


def summary(so_far: str, said: list[str]) -> str:
    """The user's own sentences: the first ones, where people introduce themselves, and the latest."""
    stop = "。" if HAN.search("".join(said)) and not re.search("[a-z]{3}", "".join(said)) else ". "
    text = (so_far + " " + "".join(_bare(each)[:80] + stop for each in said)).strip()
    half = _SUMMARY_CHARACTERS // 2
    return text if len(text) <= _SUMMARY_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _change(fact: str, action: str, known_id: str | None) -> dict[str, Any]:
    return {
        "action": action,
        "id": known_id,
        "quote": fact,
        "content": None if action == "leave" else fact,
        "kind": "preference" if _TASTE.match(fact) else "fact",
        "pinned": bool(_ALLERGY.match(fact)),
        "scope": None,
        "expires_on": None,
    }


def _statements(text: str, *patterns: re.Pattern[str]) -> list[str]:
    stated = [each for each in sentences(text) if not _QUESTION.search(each)]
    clauses = [_bare(clause) for each in stated for clause in re.split(r"[，,]| and (?=I\b)", each)]
    return list(dict.fromkeys(m[0] for clause in clauses for p in patterns if (m := p.search(clause))))


def _closest(conversation: Conversation, words: str) -> dict[str, str] | None:
    def shared(memory: dict[str, str]) -> int:
        return len(key_terms(words) & key_terms(memory["content"]))

    return max(filter(shared, recalled(conversation)), key=shared, default=None)


def _bare(sentence: str) -> str:
    return sentence.strip().rstrip(".!?;。！？；")
