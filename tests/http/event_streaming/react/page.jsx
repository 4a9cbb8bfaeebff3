// A chat on the unmodified hook. The address gives the graph, the token and, after the first message, the thread.
import { useExtension, useMessages, useStream, useSubmissionQueue } from "@langchain/react";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const address = new URL(location.href);
const defaultHeaders = { Authorization: `Bearer ${address.searchParams.get("token")}` };
const APPROVE = { decisions: [{ type: "approve" }] };

function Messages({ label, messages }) {
  return (
    <ol aria-label={label}>
      {messages.filter((message) => message.text).map((message) => <li key={message.id}>{message.text}</li>)}
    </ol>
  );
}

function Subagent({ stream, subagent }) {
  return <Messages label={`${subagent.name} ${subagent.status}`} messages={useMessages(stream, subagent)} />;
}

function Chat() {
  const [threadId, setThreadId] = useState(address.searchParams.get("thread"));
  const [text, setText] = useState("");
  const stream = useStream({
    apiUrl: address.origin,
    assistantId: address.searchParams.get("graph"),
    defaultHeaders,
    threadId,
    onThreadId(id) {
      setThreadId(id);
      address.searchParams.set("thread", id);
      history.replaceState(null, "", address);
    },
  });
  const progress = useExtension(stream, "progress");
  const queue = useSubmissionQueue(stream);
  const blocks = stream.messages.flatMap((message) => message.contentBlocks);

  function send(options) {
    stream.submit(text ? { messages: [{ type: "human", content: text }] } : {}, options);
  }

  async function editLast() {
    const before = stream.messages.findLastIndex((message) => message.type === "human");
    const states = await stream.client.threads.getHistory(threadId, { limit: 50 });
    const point = states.find((state) => state.next.length === 0 && state.values.messages.length === before);
    send({ forkFrom: point.checkpoint.checkpoint_id });
  }

  function answerAll() {
    stream.respondAll(Object.fromEntries(stream.interrupts.map((each) => [each.id, `${each.value} ${text}`])));
  }

  return (
    <main>
      <Messages label="Messages" messages={stream.messages} />
      {[...stream.subagents.values()].map((each) => <Subagent key={each.id} stream={stream} subagent={each} />)}
      <p data-testid="reasoning">{blocks.map((block) => block.reasoning).join("")}</p>
      <p data-testid="calls">{stream.toolCalls.map((call) => `${call.name} ${call.status}`).join(", ")}</p>
      <p data-testid="subgraphs">{[...stream.subgraphs.values()].map((each) => `${each.nodeName} ${each.status}`)}</p>
      <p data-testid="progress">{progress}</p>
      <p data-testid="answers">{stream.values.answers?.join(", ")}</p>
      <p data-testid="interrupts">{stream.interrupts.length}</p>
      <p data-testid="queued">{queue.size}</p>
      <p role="status">{stream.isLoading ? "Working" : "Ready"}</p>
      <p role="alert">{stream.error?.message}</p>
      <input aria-label="Message" value={text} onChange={(event) => setText(event.target.value)} />
      <button onClick={() => send({ multitaskStrategy: "enqueue" })}>Send</button>
      <button onClick={() => send({ multitaskStrategy: "rollback" })}>Replace</button>
      <button onClick={editLast}>Edit</button>
      <button onClick={() => stream.stop()}>Stop</button>
      <button onClick={() => stream.respond(APPROVE)}>Approve</button>
      <button onClick={answerAll}>Answer</button>
    </main>
  );
}

createRoot(document.body.appendChild(document.createElement("div"))).render(<Chat />);
