"""What a person reads when a link's form is refused, and that what they typed is never lost."""

import html
import re
from datetime import date

from pydantic import BaseModel, Field, field_validator

from tests.support.links import words_of
from tests.support.shops import asking, paying
from threadkeep.channels import link_pages
from threadkeep.errors import Unavailable

CHINESE = {"Accept-Language": "zh-CN"}


class Shipping(BaseModel):
    boxes: int = Field(ge=1, title="箱数")
    day: date = Field(title="日期")
    note: str = Field(title="备注")

    @field_validator("boxes")
    @classmethod
    def stacks(cls, boxes):
        if boxes == 4:
            raise ValueError("四箱放不下")
        return boxes


def form(boxes, day="2027-01-02", note="<轻放>"):
    return {"decision": "respond", "field0": boxes, "field1": day, "field2": note}


def alert_of(page):
    return words_of(re.search(r'(?s)role="alert">(.*?)</(div|p)>\n(?!  )', page.text)[1])


def filled_in(page):
    found = re.findall(
        r'(?s)type="(?:text|hidden)"[^>]* value="(.*?)"|<textarea[^>]*>\n(.*?)</textarea>', page.text
    )
    return [html.unescape(value or text) for value, text in found]


def test_every_field_at_fault_is_named_by_its_label_and_the_form_stays_filled_in(site):
    shop = site(asking("怎么寄？", Shipping))
    turn = shop.alice.ask("go")
    link = shop.link()
    page = shop.web.post(link, data=form("0", "明天", ""), headers=CHINESE)
    assert page.status_code == 422 and filled_in(page) == ["0", "明天", ""]
    assert alert_of(page) == (
        "尚未做出任何决定。 请修改回答后重新提交。 "
        "箱数：请填写不小于 1 的数。 日期：请填写日期，如 2027-03-31。 备注：请填写此项。"
    )
    assert page.text.count('aria-invalid="true"') == 3
    page = shop.web.post(link, data=form("2", note="长" * 32_001), headers=CHINESE)
    assert "备注：请缩短到 32000 个字符以内。" in alert_of(page) and filled_in(page)[2] == "长" * 32_001
    page = shop.web.post(link, data=form("2", note="x" * 2**20))
    assert "too long" in alert_of(page) and filled_in(page)[:2] == ["2", "2027-01-02"]

    given = {"decision": "respond", "value": {"boxes": 0, "day": "2027-01-02", "note": ""}}
    problem = shop.alice.post(f"/approvals/{turn['approvals'][0]['id']}", json=given).json()
    assert (problem["status"], problem["code"]) == (422, "invalid_decision")
    assert problem["detail"] == "箱数: Enter 1 or more. The approval is still pending."
    assert problem["errors"] == [
        {"path": ["boxes"], "rule": "minimum", "label": "箱数", "message": "Enter 1 or more."}
    ]


def test_an_answer_that_only_the_graph_refuses_comes_back_with_the_reason(site):
    shop = site(asking("怎么寄？", Shipping))
    turn = shop.alice.ask("go")
    first = shop.link()
    shop.web.post(first, data=form("4"))
    assert "was not accepted, so the question was asked again" in shop.read(first)
    page = shop.web.get(shop.link(), headers=CHINESE)
    assert page.status_code == 200 and "箱数：四箱放不下" in alert_of(page)
    assert filled_in(page) == ["4", "2027-01-02", "<轻放>"]

    [again] = shop.alice.turn(turn)["approvals"]
    assert again["answer_schema"] == turn["approvals"][0]["answer_schema"]
    [again] = shop.alice.decide(again, "respond", value={"boxes": 2, "day": "soon", "note": ""})["approvals"]
    assert [each["message"] for each in again["refused"]["errors"]] == ["Enter a date, such as 2027-03-31."]
    shop.web.post(shop.link(), data=form("2"))
    assert "Got Shipping(boxes=2" in shop.read(shop.link())


def test_bad_json_is_told_from_json_of_the_wrong_shape(site):
    shop = site(asking("Which?", list[int]))
    shop.alice.ask("go")
    link = shop.link()
    for typed, says in [
        ("[1,\n2，3]", "这不是有效的 JSON。请检查第 2 行第 2 个字符"),
        ("1 and 2", "你的回答：请填写用方括号 [ ] 括起的列表。"),
        ('[1, "二"]', "你的回答 › 第 2 项：请填写整数。"),
    ]:
        page = shop.web.post(link, data={"decision": "respond", "message": typed}, headers=CHINESE)
        assert says in alert_of(page) and filled_in(page) == [typed]


def test_what_was_typed_outlasts_a_closed_approval_and_a_sleeping_database(site, monkeypatch):
    def asleep(*_):
        raise Unavailable("The database is waking.")

    shop = site(paying())
    turn = shop.alice.ask("go")
    link, rejection = shop.link(), {"decision": "reject", "message": '太"多"了'}
    with monkeypatch.context() as patch:
        patch.setattr(link_pages.links, "find", asleep)
        page = shop.web.post(link, data=rejection, headers=CHINESE)
    assert (page.status_code, filled_in(page)) == (503, list(rejection.values()))
    assert "重新提交" in page.text and "refresh" not in page.text

    shop.alice.post(f"/approvals/{turn['approvals'][0]['id']}/cancel")
    page = shop.web.post(link, data=rejection, headers=CHINESE)
    assert page.status_code == 410 and "没有生效" in alert_of(page)
    assert '你填写的内容 理由 太"多"了' in words_of(page.text)
