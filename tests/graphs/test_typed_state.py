import pytest
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from tests.support.graphs import chain
from tests.support.sdk import refused, run, sdk


class Order(BaseModel):
    item: str
    count: int = 1
    total: int = 0


def price(state):
    return {"total": state.count * 5}


def test_input_that_the_schema_refuses_spoils_nothing(serve):
    inner = StateGraph(MessagesState).add_node("inner", chain(price, state=Order)).add_edge(START, "inner")
    alice = sdk(serve({"shop": chain(price, state=Order), "nested": inner}))
    with refused(422, "invalid_input"):
        run(alice, "shop", {"item": "tea", "count": "many"})

    # An earlier turn might have given `item`, so only the run finds it missing.
    with pytest.raises(Exception, match="ValidationError"):
        run(alice, "shop", {"count": 2})
    assert alice.threads.get_state("t")["next"] == ["price"]
    assert len(alice.threads.get_history("t")) == 2
    assert run(alice, "shop", {"item": "tea"})["total"] == 10

    with pytest.raises(Exception, match="ValidationError"):
        run(alice, "nested", {"messages": []}, "n")
    assert alice.threads.get_state("n", subgraphs=True)["next"] == ["inner"]
