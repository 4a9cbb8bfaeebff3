import httpx
import pytest

from tests.support.waiting import eventually
from tests.support.weather import OpenMeteo
from threadkeep.local.demo.endpoint import running_demo_model
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings
from threadkeep.worker.sweep import stage_memories

TOOLS = ["transfer", "weather_now", "weather_3_days", "weather_7_days"]


@pytest.fixture(scope="module")
def demo_url():
    with running_demo_model() as url:
        yield url


@pytest.fixture(scope="module")
def demo(demo_url):
    return chat_model(Settings(openai_base_url=demo_url))


def offering(demo, names=TOOLS):
    return demo.bind_tools([{"name": name, "parameters": {"type": "object"}} for name in names])


def calls_of(reply):
    return [(call["name"], *call["args"].values()) for call in reply.tool_calls]


@pytest.mark.parametrize(
    ("told", "asked", "answer"),
    [
        ("我叫张三", "我刚才说我叫什么", "你说你叫张三。"),
        ("你好，我的名字是李四。", "我叫什么名字？", "你说你叫李四。"),
        ("Hi, my name is Mary Ann.", "What's my name?", "You said your name is Mary Ann."),
        ("My name's Sam. What is my name?", "Who am I?", "You said your name is Sam."),
        ("I'm Sam", "What did I say my name was?", "You said your name is Sam."),
    ],
)
def test_a_name_comes_only_from_the_history_that_is_sent(demo, told, asked, answer):
    assert demo.invoke([("user", told), ("assistant", "Hello"), ("user", asked)]).text == answer
    assert demo.invoke(asked).text.startswith(("You have not told me", "在这个对话里，你还没有"))


@pytest.mark.parametrize(
    ("sentence", "calls"),
    [
        ("Transfer 300 to 张三", [("transfer", "张三", 300)]),
        ("Please send $1,250.50 to Mary Ann.", [("transfer", "Mary Ann", 1250.5)]),
        ("pay Bob 20 dollars for lunch", [("transfer", "Bob", 20)]),
        ("Transfer 1 to A and transfer 2 to B", [("transfer", "A", 1), ("transfer", "B", 2)]),
        ("Send 20 bucks to Dr. Smith thanks", [("transfer", "Dr. Smith", 20)]),
        ("Transfer 300 to Sam and 200 to Alice", [("transfer", "Sam", 300), ("transfer", "Alice", 200)]),
        ("Pay Bob back 25", [("transfer", "Bob", 25)]),
        ("Send 5 to Snow", [("transfer", "Snow", 5)]),
        ("Send me the top 3", []),
        ("转账300元给张三可以吗", [("transfer", "张三", 300)]),
        ("I want to know the weather for Paris tonight", [("weather_now", "Paris")]),
        ("Will it snow in Oslo on Monday?", [("weather_7_days", "Oslo")]),
        ("I love rain", []),
        ("今天天气真好", []),
        ("能告诉我北京今晚的天气吗", [("weather_now", "北京")]),
        ("上海这几天天气咋样", [("weather_3_days", "上海")]),
        ("周口今天多少度", [("weather_now", "周口")]),
        ("给张三转300元", [("transfer", "张三", 300)]),
        ("请帮我向李四转账1.5万元。", [("transfer", "李四", 15000)]),
        ("转 300 块给张三", [("transfer", "张三", 300)]),
        ("转给张三300元", [("transfer", "张三", 300)]),
        ("What's the weather like in New York?", [("weather_now", "New York")]),
        ("Paris weather", [("weather_now", "Paris")]),
        ("3-day forecast for Paris, Texas", [("weather_3_days", "Paris, Texas")]),
        ("Will it rain in Oslo this week?", [("weather_7_days", "Oslo")]),
        ("北京天气怎么样？", [("weather_now", "北京")]),
        ("帮我查一下上海未来三天的天气", [("weather_3_days", "上海")]),
        ("三亚未来7天天气", [("weather_7_days", "三亚")]),
    ],
)
def test_a_request_becomes_its_tool_calls(demo, sentence, calls):
    assert calls_of(offering(demo).invoke(sentence)) == calls


@pytest.mark.parametrize(
    "sentence",
    [
        "Don't transfer 300 to Bob",
        "Don't transfer 300 to Bob and 200 to Sam",
        "Did I transfer 300 to Bob?",
        "Why did you send 300 to Bob?",
        "给张三和李四各转300元",
        "Transfer -300 to Bob",
        "Transfer 3,50 to Bob",
        "Transfer 5k to Bob",
        "Pay Bob 3,50",
        "Pay Bob 1 000",
        "不要给张三转300元",
        "给张三转3万5",
        "给张三转三百元",
    ],
)
def test_a_doubtful_transfer_is_not_made(demo, sentence):
    reply = offering(demo).invoke(sentence)

    assert reply.tool_calls == []
    assert reply.text.startswith(("I have not sent anything", "我没有转账"))


def test_the_result_of_a_new_projects_tool_is_put_into_chinese(demo):
    call = offering(demo).invoke("给张三转300元")
    result = "Transferred 300 to 张三 (an example: no money moved)."
    done = {"role": "tool", "content": result, "tool_call_id": call.tool_calls[0]["id"]}

    assert demo.invoke(["给张三转300元", call, done]).text == "已给张三转账300元（示例，没有真实资金变动）。"


def test_a_tool_that_is_not_offered_is_not_called(demo):
    reply = offering(demo, ["weather_now"]).invoke("Transfer 300 to 张三")

    assert reply.tool_calls == []
    assert "no transfer tool" in reply.text


@pytest.mark.parametrize(("sentence", "label"), [("Write a poem", "demo model"), ("写首诗", "演示模型")])
def test_anything_else_gets_the_label_and_examples(demo, sentence, label):
    reply = offering(demo).invoke(sentence)

    assert label in reply.text
    assert "张三" in reply.text
    assert reply.response_metadata["model_name"] == "threadkeep-demo"


@pytest.mark.parametrize("sentence", ["Hello", "你好", "给张三转1元，给李四转2元"])
def test_a_streamed_reply_adds_up_to_the_plain_one(demo, sentence):
    first, *rest = offering(demo).stream(sentence)
    streamed, plain = sum(rest, first), offering(demo).invoke(sentence)

    assert len(rest) > 2
    assert (streamed.text, calls_of(streamed)) == (plain.text, calls_of(plain))


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [("/chat/completions", "{", 400), ("/chat/completions", "[]", 400), ("/embeddings", "{}", 404)],
)
def test_a_bad_request_gets_an_openai_error(demo_url, path, body, status):
    response = httpx.post(demo_url + path, content=body)

    assert response.status_code == status
    assert "demo model" in response.json()["error"]["message"]


@pytest.fixture
def demo_agent(serve, demo_url):
    """The shipped agent, so that these tests notice when a tool changes its words."""
    return lambda **settings: serve(openai_base_url=demo_url, **settings).client()


def test_each_decision_is_reported_as_it_turned_out(demo_agent, payments):
    alice = demo_agent()

    def outcome(decision, question="Transfer 300 to 张三", **details):
        return alice.decide(alice.ask(question), decision, **details)["answer"]

    assert outcome("approve") == "Transferred 300 to 张三."
    assert outcome("approve", "给张三转300元") == "已给张三转账300元。"
    assert outcome("reject") == "The transfer of 300 to 张三 was rejected. Nothing was paid."
    assert (
        outcome("reject", "给张三转300元", message="太多")
        == "给张三转账300元的请求被拒绝（太多），没有付款。"
    )
    assert outcome("edit", args={"to": "Bob", "amount": 5}) == (
        "The approver edited the transfer. Transferred 5 to Bob."
    )
    assert outcome("respond", value="Later") == "I did not send 300 to 张三. The approver answered: Later"
    payments.answer(402)
    assert "of 5 to Bob failed" in outcome("edit", args={"to": "Bob", "amount": 5})
    assert alice.ask("Transfer 0 to Bob")["answer"].startswith("The transfer of 0 to Bob failed")

    paused = alice.ask("Transfer 300 to 张三")
    alice.post(f"/approvals/{paused['approvals'][0]['id']}/cancel")
    assert alice.turn(paused, wait=20)["answer"].startswith("You withdrew the request")


def test_an_unknown_outcome_is_not_reported_as_paid_or_as_unpaid(demo_agent, payments):
    alice = demo_agent()

    def outcome(decision, **details):
        payments.drop()
        doubt = alice.decide(alice.ask("Transfer 300 to 张三"), "approve")
        return alice.decide(doubt, decision, **details)["answer"]

    assert outcome("reject").startswith("It is not known whether the transfer of 300 to 张三 went through")
    assert outcome("respond", value="ref 7").startswith("A person confirmed that the transfer of 300")


def test_an_expired_request_is_reported_as_unpaid(demo_agent):
    alice = demo_agent(approval_ttl_seconds=0.05)
    turn = alice.ask("给张三转300元")

    assert (
        eventually(lambda: alice.turn(turn, wait=20)["answer"]) == "给张三转账300元的请求已过期，没有付款。"
    )


def test_weather_is_reported_in_the_language_of_the_question(demo_agent):
    with OpenMeteo() as weather:
        alice = demo_agent(geocoding_url=weather.url, forecast_url=weather.url)

        assert alice.ask("北京天气怎么样")["answer"] == "北京市, 中国：多云，20°C，体感 18°C。"
        assert alice.ask("Oslo forecast")["answer"].endswith("\n2026-03-03 light rain 25°C ~ 32°C")
        assert alice.ask("Weather in Atlantis")["answer"].startswith("No city called 'Atlantis'")


def test_a_name_outlasts_the_window_through_the_summary(demo_agent):
    alice = demo_agent(context_tokens=1500)
    alice.ask("我叫张三")
    for _ in range(4):
        alice.ask("这是一段很长的话" * 60)

    assert alice.ask("我刚才说我叫什么")["answer"] == "你说你叫张三。"


@pytest.mark.parametrize(
    ("told", "order", "warning", "forget"),
    [
        ("我对花生过敏", "帮我点晚餐", "你对花生过敏", "忘掉我对花生过敏"),
        (
            "I'm allergic to peanuts.",
            "Order dinner",
            "You are allergic to peanuts",
            "Forget my peanut allergy",
        ),
    ],
)
def test_an_allergy_reaches_a_new_thread_until_it_is_forgotten(demo_agent, told, order, warning, forget):
    alice = demo_agent()
    assert alice.ask(told, "yesterday")["answer"].startswith(("记住了", "I will remember"))

    dinner = alice.ask(order, "today")
    assert warning in dinner["answer"]
    assert [memory["pinned"] for memory in dinner["memories_used"]] == [True]

    assert alice.ask(forget, "today")["answer"] in ("已经忘掉了。", "I have forgotten that.")
    assert warning not in alice.ask(order, "tomorrow")["answer"]


def test_a_refused_memory_is_not_reported_as_kept(demo_agent):
    answer = demo_agent().ask("Remember that my card number is 4111 1111 1111 1111")["answer"]

    assert answer.startswith("The remember tool said: Nothing was changed.")


@pytest.mark.parametrize(
    ("first", "then", "kept", "question"),
    [
        (
            "I live in Paris and I like tea.",
            "I moved to Berlin",
            ["I like tea", "I live in Berlin"],
            "Where do I live?",
        ),
        ("我住在北京，我喜欢喝茶。", "我搬到上海了", ["我喜欢喝茶", "我住在上海"], "我住在哪里？"),
    ],
)
def test_the_memory_job_adds_and_replaces_facts(serve, demo_url, first, then, kept, question):
    app = serve(openai_base_url=demo_url, memory_idle_seconds=0)
    alice = app.client()
    for number, text in enumerate([first, then]):
        alice.ask(text, f"thread-{number}")
        stage_memories(app.engine.backend)
        app.work()

    memories = alice.get("/memories").json()["memories"]

    assert sorted(each["content"] for each in memories if each["kind"] != "summary") == sorted(kept)
    assert sum(each["kind"] == "summary" for each in memories) == 2
    assert alice.ask(question, "new")["answer"].endswith(f"- {kept[1]}")


@pytest.mark.parametrize(
    ("told", "asked"),
    [
        ("The kayak is in the shed", "What did I say about the kayak?"),
        ("皮划艇在车库里", "我之前说过皮划艇吗"),
    ],
)
def test_an_earlier_conversation_is_searched(demo_agent, told, asked):
    alice = demo_agent()
    assert alice.ask(asked, "before")["answer"].startswith(("I found nothing", "在我们的对话里没有"))
    alice.ask(told, "yesterday")

    assert alice.ask(asked, "today")["answer"].endswith(f": {told}")
