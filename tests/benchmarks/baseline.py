"""The plain handler that Threadkeep is measured against: no lease, ledger, token check or memory."""

import os

import psycopg
from fastapi import FastAPI
from langgraph.checkpoint.postgres import PostgresSaver
from mangum import Mangum
from plain_graph import agent
from psycopg.rows import dict_row
from pydantic import BaseModel

connection = psycopg.connect(
    os.environ["DATABASE_URL"], autocommit=True, prepare_threshold=0, row_factory=dict_row
)
agent.checkpointer = PostgresSaver(connection)
app = FastAPI()


class Ask(BaseModel):
    question: str
    thread_id: str


@app.post("/chat/ask")
def ask(body: Ask):
    state = agent.invoke(
        {"messages": [{"role": "user", "content": body.question}]},
        {"configurable": {"thread_id": body.thread_id}},
        durability="sync",
    )
    return {"status": "success", "answer": state["messages"][-1].text}


handler = Mangum(app, lifespan="off")
