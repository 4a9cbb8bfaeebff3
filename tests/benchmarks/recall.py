"""Evidence recall@10 of search: python -m tests.benchmarks.recall DATA.jsonl

Each line of the file is one conversation:
{"id", "turns": [{"id", "text", "speaker", "thread", "at"}], "questions": [{"question", "evidence": [turn ids]}]}.
A turn's last three keys are optional. Every turn is sent to a graph as a message, and is also stored as a memory.
Every question is one request to /chat/search, and one to /memories. Vectors come from all-MiniLM-L6-v2 behind a
loopback embeddings endpoint. Needs the `bench` extra.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from statistics import fmean

from langgraph.graph import START, MessagesState, StateGraph

from tests.support.app import ServedApp
from tests.support.environment import confine_to_loopback
from tests.support.loopback import LoopbackServer, Response
from threadkeep.identity import Caller
from threadkeep.local.postgres import running_postgres
from threadkeep.settings import Settings
from threadkeep.storage.schema import migrate
from threadkeep.worker.sweep import stage_memories

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMS = 384
TOP = 10

# No client can date a message, so this stands in for the months between a conversation's threads.
_BACKDATE = "UPDATE threadkeep.messages SET said_at = %(at)s WHERE owner = %(owner)s AND message_id = %(id)s"
_UNEMBEDDED = """
SELECT (SELECT count(unembedded_since) FROM threadkeep.store_index)
    + (SELECT count(unembedded_since) FROM threadkeep.message_vectors) AS items
"""


class MiniLM(LoopbackServer):
    base_path = "/v1"

    def __init__(self):
        super().__init__()
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.truncation = Truncation(256)

    def handle(self, request):
        data = [{"index": n, "embedding": self.embed(text)} for n, text in enumerate(request.json()["input"])]
        return Response.json({"object": "list", "model": MODEL, "data": data})

    def embed(self, text):
        tokens = self.tokenizer.encode(text, padding=None, truncation=self.truncation)
        inputs = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        pooled = self.session.run(None, {name: [row] for name, row in inputs.items()})[0][0].mean(axis=0)
        return (pooled / (pooled @ pooled) ** 0.5).tolist()


def body_of(reply):
    assert reply.is_success, reply.text
    return reply.json()


def store(app, conversation):
    """Gives the id of the turn that each memory holds."""
    client, turns = app.client(conversation["id"]), conversation["turns"]
    for _, sitting in groupby(turns, lambda turn: turn.get("thread")):
        thread_id = body_of(client.post("/threads", json={}))["thread_id"]
        for turn in sitting:
            message = {"role": "user", "id": turn["id"], "name": turn.get("speaker"), "content": turn["text"]}
            run = {"assistant_id": "listener", "input": {"messages": [message]}}
            body_of(client.post(f"/threads/{thread_id}/runs/wait", json=run))
    for turn in turns:
        if "at" in turn:
            at = datetime.fromisoformat(turn["at"]).replace(tzinfo=UTC)
            app.db.rows(_BACKDATE, owner=Caller(conversation["id"]).owner, id=turn["id"], at=at)
    return {
        body_of(client.post("/memories", json={"content": turn["text"]}))["id"]: turn["id"] for turn in turns
    }


def recalls(app, conversation, turn_of):
    client = app.client(conversation["id"])
    for question in conversation["questions"]:
        if evidence := set(question["evidence"]):
            asked = {"query": question["question"], "limit": TOP}
            messages = body_of(client.get("/chat/search", params=asked))["results"]
            yield "Messages", len(evidence & {each["message_id"] for each in messages}) / len(evidence)
            memories = body_of(client.get("/memories", params=asked))["memories"]
            yield "Memories", len(evidence & {turn_of[each["id"]] for each in memories}) / len(evidence)


def measure(conversations, database_url, embeddings_url):
    plain = {"database_url": database_url, "runs_per_minute": 0, "memory_idle_seconds": 86400}
    vectors = {"openai_base_url": embeddings_url, "embedding_model": MODEL, "embedding_dims": DIMS}
    migrate(Settings(**plain, **vectors))
    graphs = {"listener": StateGraph(MessagesState).add_node("hear", lambda _: {}).add_edge(START, "hear")}
    scores = defaultdict(list)
    with ServedApp(graphs, **plain) as by_keywords, ServedApp(graphs, **plain, **vectors) as with_vectors:
        stored = [store(by_keywords, each) for each in conversations]
        stage_memories(with_vectors.engine.backend)
        with_vectors.work()
        if unembedded := with_vectors.db.row(_UNEMBEDDED)["items"]:
            raise SystemExit(f"{unembedded} texts got no vector, so the figures would be wrong.")
        for method, app in (("keywords", by_keywords), ("keywords and vectors", with_vectors)):
            for conversation, turn_of in zip(conversations, stored, strict=True):
                for searched, recall in recalls(app, conversation, turn_of):
                    scores[searched, method].append(recall)
    return scores


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    conversations = [json.loads(line) for line in parser.parse_args().data.read_bytes().splitlines() if line]
    confine_to_loopback()
    with (
        MiniLM() as endpoint,
        tempfile.TemporaryDirectory(prefix="threadkeep-recall-") as folder,
        running_postgres(folder, durable=False) as postgres,
    ):
        scores = measure(conversations, postgres.url, endpoint.url)
    print(f"{len(conversations)} conversations, {sum(len(each['turns']) for each in conversations)} turns")
    for (searched, method), each in sorted(scores.items(), reverse=True):
        print(f"{searched}: recall@{TOP} by {method}: {fmean(each):.3f} over {len(each)} questions")


if __name__ == "__main__":
    main()
