"""Room for an honest model that does not use the conversation's words, where comparing words would refuse it."""

import re
import unicodedata

from threadkeep.memory.evidence import Evidence, claims, language_of, retells
from threadkeep.memory.similarity import clauses, is_question, letters_and_digits

# The first person, or the verb endings that stand for it. "I need" and "帮我" begin a request.
_OF_ONESELF = re.compile(
    r"\b(?:i(?!\W+(?:need|want|wonder|was wondering|would like|d like|have a question)\b)|my|we|our|call me"
    r"|ich|mein\w*|wir|je|j|mon|ma|mes|nous|yo|mis?|soy|tengo|vivo|estoy|eu|meu|minha|sou|tenho|moro"
    r"|io|mi[oa]|sono|ho|ik|mijn|я|мы|меня|мо[йяеёи]|저는|나는|제가|내가)\b"
    r"|(?<![帮幫给給诉訴替])我(?![想要])|[私僕俺]|(?:です|ます|ました|ません|니다|어요)(?!か)",
    re.IGNORECASE,
)
_SPELLED_FIGURE = re.compile(r"(?:teen|[nrfx]ty|hundred|thousand|million|\dk)\b|[十百千万]", re.IGNORECASE)
_NAME = re.compile(r"(?<=[\s(])(?!I\b)[^\W\d_]\w*")
_ASKS = re.compile(r"\b(?:ask|inquir|enquir|request)\w* (?:about|for|how|what|wh\w+)\b|[询詢咨]?[问問]")
_GOES_ON = re.compile(r"[,;:，；：]|\b(?:and|but|who|because|since|after|as|their|his|her)\b|[因并且他她自]")
# Too broad to say anything of the user.
_TOPICS = Evidence(
    [
        """background basic brief casual chatted code cooking daily diet dietary everyday exchange fact factual family
        finance food geography habit health history hobbies home job life lifestyle living location math meal
        personal place plan pleasantries preference programming residence restriction routine science shopping short
        simple situation small technical themselves travel trivia update weather work""",
        "忌口 饮食 个人 情况 偏好 喜好 习惯 健康 家庭 工作 生活 住处 居住地 旅行 计划 天气 地理 常识 闲聊 简单 近况",
    ]
)


def may_reword(fact: str, quote: str, message: str, answered: str) -> bool:
    """Whether the user told of themselves, in a message that the fact could put in other words.

    "Is vegetarian" has no word of "I don't eat meat". What can still be checked is names and figures.
    """
    statements = [each for each in clauses(message) if not is_question(each)]
    questions = letters_and_digits("".join(filter(is_question, clauses(message))))
    if is_question(fact.strip()) or (questions and letters_and_digits(quote) in questions):
        return False
    replies = statements and not questions and is_question(answered.strip())
    if not (replies or any(map(_OF_ONESELF.search, statements))):
        return False
    said = Evidence([message])
    unsaid = [term for term in claims(fact) if term.exact and term not in said]
    figures = [term for term in unsaid if min(term.keys).isdigit()]
    if figures and not _SPELLED_FIGURE.search(message):
        return False
    # A name may be translated, spelled out ("NYC") or added to ("Berlin, Germany").
    return (
        figures == unsaid
        or _scripts(fact) != _scripts(message)
        or language_of(fact) != language_of(message)
        or not _initials(fact).isdisjoint(_initials(message))
    )


def only_names_a_topic(sentence: str, conversation: str) -> bool:
    """Whether a sentence of a summary says what the talk was about, and nothing of the user."""
    language = language_of(sentence)
    if not retells(sentence, language):
        return False
    translated = _scripts(sentence).isdisjoint(_scripts(conversation))
    asks = translated and _ASKS.search(sentence) and not _GOES_ON.search(sentence)
    return bool(asks) or _TOPICS.share_of(claims(sentence, language)) == 1


def _scripts(text: str) -> set[str]:
    return {unicodedata.name(each, "").partition(" ")[0] for each in set(text) if each.isalpha()}


def _initials(text: str) -> set[str]:
    return {name[0] for name in _NAME.findall(text) if name[0].isupper()}
