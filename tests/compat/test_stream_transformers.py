import asyncio

from langgraph.stream import StreamChannel, StreamTransformer

from threadkeep.compat import stream_transformers


class Counts(StreamTransformer):
    required_stream_modes = ("debug",)

    def init(self):
        self.counts = StreamChannel("counts")
        return {"counts": self.counts}

    def process(self, event):
        self.counts.push(1)
        return event["method"] != "debug"


def test_a_pipeline_passes_on_what_its_transformers_add_and_keep():
    seen = []
    pipeline = stream_transformers.pipeline([Counts], seen.append)
    for method in ("debug", "values"):
        asyncio.run(
            pipeline.apush({"type": "event", "method": method, "params": {"namespace": [], "data": {}}})
        )
    assert [each["method"] for each in seen] == ["custom:counts", "custom:counts", "values"]
    assert stream_transformers.required_modes(pipeline) == {"debug"}
