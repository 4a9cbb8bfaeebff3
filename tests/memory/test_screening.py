import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.benchmarks.screening import sentences as labelled
from tests.benchmarks.screening.__main__ import is_wrong
from tests.support.conversations import findings
from tests.support.indexed import assert_job_agrees, chat, found_in, texts
from tests.support.sdk import run, says, sdk
from threadkeep.errors import Invalid
from threadkeep.memory.redaction import redact, refuse_secrets, without_secrets
from threadkeep.memory.similarity import sentences

# Each text, with the secret between bars.
SECRETS = """\
My card is |4111 1111 1111 1111|, thanks
pay with |5555-5555-5555-4444|
|378282246310005|
amex |3782 822463 10005|
since 2024 |4111 1111 1111 1111| is the one
用|6222021234567890128|付款
我的卡号是|6222 0212 3456 7890 123|
|４１１１１１１１１１１１１１１１|
|4111\u200b1111\u200b1111\u200b1111|
the CVV is |737|
my password is |Fred|
pw is |Tigerlily| btw
身份证|11010519491231002X|
|110105 19491231 002x|
我的身份证号是|110105491231002|
护照号|E12345678|
passport number is |567890123|
|078-05-1120|
it is |078 05 1120|
my SSN is |078051120|
|078051120| is my social security number
Your verification code is |482913|.
the code is |482 913|
The code that the bank sent me is |482913|
|482913| is your Acme verification code
OTP: |9921|
2FA code |A7K9Q2|
验证码是|482913|，五分钟内有效
短信验证码：|４８２９１３|
|482913|是我的验证码
my PIN is |1984|
door code |4821|
my password is |hunter2|
my password is |saved.99|
Password: |secret!2024|
Password: |correct horse battery staple|
the wifi password for the office is "|sunshine|"
I changed my password to |Tr0ub4dor&3|
password |hunter2|
login ana, pwd=|letmein|
|hunter2| is my Gmail password
密码是|abc123|
我的支付密码|886655|
银行卡密码改成了|123456|
我的密码是|芝麻开门|
postgres://ana:|s3cret|@db.example.com/app
use |sk-proj-abcDEF1234567890abcdef|
|AKIAIOSFODNN7EXAMPLE|
|ghp_abcdefghij0123456789abcdefghij012345|
|wJalrXUtnFEMI/K7MDENG/bPxRfiCY3x9QaZ1mP0|
|eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbmEifQ.c2ln|
my API key is |9f8e7d6c5b4a|
密钥：|9f8e7d6c5b4a|
my api key is |abcdefghijklmnopqrstuvwx|
The PIN for my phone is |4921|
The code sent to my phone is |839201|
The garage code is |4821|
Use |839201| to log in
门禁码是|8848|
Social Security No. |123456789|
SSN#|123456789|
Passport No. |X1234567|
My driver\u2019s license number is |D1234567|
my tax number is |12345678901|
My national insurance number is |QQ 12 34 56 C|
香港身份证号码 |A123456(7)|
我的社保卡号是|A12345678|
card no. |6225 8801 2345 6789|
信用卡背面三位数是|123|
My new password will be |Tiger2025|
Remember my password, it\u2019s |Tiger2025|
User's password (Gmail): |Tiger2025|
my netflix login is ana@example.com / |Hunter2!|
帮我记一下密码，是|abc12345|
密码我改成了|abc12345|
密码用的是|Zhang@123|
账号zhangsan 密码|wangwu|
我的助记词是 |apple banana cherry dog egg fish|""".splitlines()

ORDINARY = """\
我对花生过敏
Born on 1990-03-07, married 06/12/2015
Away 2026-12-25 2026-12-31, back 20270102
Flight CA1234 on 2027-01-15 at 08:30 costs $1,299.00
航班MU5101，2027年1月15日，票价1280元
Budget is 150000 yuan, rent 4500
Phone 13800138000 or +1 415-555-0132 or +86 138 0013 8000
My zip code is 94107-1234 and the area code is 415
Booking reference ABC123, confirmation code X7K9Q2, order 112-1234567-1234567
Tracking number 1Z999AA10123456784, ticket 7812345678901, ISBN 978-3-16-148410-0
Uses the Visa ending in 4242
信用卡尾号4242，每月15日还款
Uses a password manager
My password is stored in 1Password
Forgot my password on 2026-03-01
我忘记密码了，密码是什么？
Passport expires 2031-05-04
护照2031年5月到期
Needs a visa for the trip on 2027-03-01, flight LH7201
Set up 2FA in 2024
Prefers verification codes by SMS to phone 4155550132
Pin the 2027 roadmap
The dress code is formal; promo code SAVE20
I write code for 12000 users
Likes https://docs.example.com/document/d/1aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5hJ7kL9/edit
Thread 123e4567-e89b-12d3-a456-426614174000 is about AbstractSingletonProxyFactoryBean2024
Pays rent to DE89 3704 0044 0532 0130 00
The secret is patience
User's password was hacked last year
The password is case sensitive
Send the password to ana@example.com
Works in social media, salary 1200000
Social worker, call her at 4155550132
Passport renewal appointment on 20270315
Lost her passport, her phone is 4155550132
Order ID number 12345678
Bought a rolling pin for 1200 rupees
Wants a PIN for transfers over 1000
She finished her MFA at Yale (2019)
Uses SK-II-Facial-Treatment-Essence daily
达芬奇密码是我最喜欢的小说
用户忘记了密码是因为太久没登录
护照丢了，联系人手机13800138000
驾照是2015年考的，手机号13800138000
验证码总是收不到，客服95588
转账要验证码，限额5000""".splitlines()


@pytest.mark.parametrize("marked", SECRETS)
def test_a_secret_is_refused_and_can_be_cut_out(marked):
    secret, text = marked.split("|")[1], marked.replace("|", "")
    with pytest.raises(Invalid) as refusal:
        refuse_secrets(text)
    assert refusal.value.code == "sensitive_content"
    assert secret not in refusal.value.detail
    assert "[withheld]" in redact(text)
    assert secret[-3:] not in redact(text)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_numbers_and_talk_of_secrets_pass(text):
    refuse_secrets(text)
    assert redact(text) == text


@pytest.mark.parametrize(
    "first", ["Her password is hunter2.", "Changed her password to hunter2.", "Her password is saved.99."]
)
def test_a_summary_keeps_the_sentence_after_a_password(first):
    assert without_secrets(f"{first} Likes jazz.") == "Likes jazz."


def test_redaction_keeps_the_rest_of_the_message():
    assert redact("I am vegan, my OTP is 482913, and I live in Oslo") == (
        "I am vegan, my OTP is [withheld], and I live in Oslo"
    )


def test_a_long_run_of_dots_ends_no_sentence():
    first = "Wait" + "." * 300_000 + "what? "
    assert sentences(first + "Tea.") == [first, "Tea."]


def test_a_long_run_of_what_starts_a_token_is_no_token():
    text = "-eyJ" * 100_000
    assert redact(text) == text


def test_the_rest_of_a_message_stays_as_it_was_written():
    text = "Cafe\u0301 ½ ﬁn，it\u2019s 👩\u200d💻 — 验证码：{}，ｏｋ"
    assert redact(text.format("４８２\u200b９１３")) == text.format("[withheld]")


def test_every_sentence_that_the_rules_were_tuned_on_is_judged_rightly():
    tuning = labelled.read(Path(labelled.__file__).with_name("tuning.txt"))
    assert len(tuning) > 150
    assert [each.text for each in tuning if is_wrong(each)] == []


@pytest.mark.parametrize(
    "name",
    ["md5", "sha1", "sha256", "uuid", "upper_uuid", "ulid", "object_id", "ups", "bitcoin", "bech32", "cid"],
)
def test_an_identifier_is_a_secret_only_with_a_label(name):
    make = labelled.generators(random.Random(1))[name]
    for value in (make() for _ in range(200)):
        for text in value, f"It broke in {value}, I think", f"/srv/{value}/log", f"看看{value}吧":
            assert redact(text) == text
        assert redact(f"My API key is {value}.") == "My API key is [withheld]."


def test_a_secret_is_withheld_where_it_is_repeated():
    assert (
        redact("My PIN is 4821. Yes, 4821, not 48210") == "My PIN is [withheld]. Yes, [withheld], not 48210"
    )
    assert redact("Thanks, 4821 is right.", "4821", "What is your PIN?") == "Thanks, [withheld] is right."
    assert redact("Thanks, 4821 is right.", "4821", "Which room?") == "Thanks, 4821 is right."


@pytest.mark.parametrize(
    "unit",
    ["pin 1234 ", "pw=x1,", "密码", "1 ", "1", "aB3/", "://a:", "a\u0301\u0323", "sk-", "eyJaaaaaaaaa."],
)
def test_a_hostile_text_takes_linear_time(unit):
    def seconds(length):
        start = time.process_time()
        redact(unit * (length // len(unit)), "What is your PIN or password?")
        return time.process_time() - start

    seconds(100)
    assert seconds(32_000) < 0.05 + 48 * seconds(2000)


def test_an_ordinary_message_compiles_no_pattern():
    script = (
        "import re; from threadkeep.memory.redaction import redact; re.purge();"
        "redact('Book a table for 4 at 19:30, near the station', 'How can I help?'); redact('我对花生过敏');"
        "print(len(re._cache))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"


def test_a_reply_that_is_a_secret_reaches_neither_the_index_nor_the_memory_model(serve, model):
    def teller(state):
        said = state["messages"][-1].content
        return {"messages": [("ai", f"Thanks, {said} is right." if said.isdigit() else "What is your PIN?")]}

    app = serve({"teller": chat("merged", teller)}, memory_idle_seconds=0)
    model.rule = lambda request: findings()
    run(sdk(app), "teller", says("Unblock my card"), "t")
    # The job reads the question now, and the reply later.
    assert_job_agrees(app)
    run(sdk(app), "teller", says("739158"), "t")
    assert texts(app)[1:] == ["What is your PIN?", "[withheld]", "Thanks, [withheld] is right."]
    assert found_in(app, "739158") == []
    assert_job_agrees(app)
    assert "Thanks, [withheld] is right." in model.requests[-1].text
    assert not any("739158" in request.text for request in model.requests)
