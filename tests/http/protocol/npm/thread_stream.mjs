// Follows a turn with a pause through `threads.stream`, and prints what it saw.
import { Client } from "@langchain/langgraph-sdk";

const defaultHeaders = { Authorization: `Bearer ${process.env.TOKEN}` };
const client = new Client({ apiUrl: process.env.URL, defaultHeaders });
const thread = client.threads.stream({ assistantId: "assistant", reconnectDelayMs: () => 20 });
const seen = {};

// The SDK ends a projection that is asked for after it has seen the run's end.
const started = thread.run.start({ input: { messages: [{ type: "human", content: "Book" }] } });
const { messages } = thread;
await started;
for await (const message of messages) {
  seen.text = await message.text;
  seen.calls = (await message.toolCalls).map((call) => call.args);
}
const [{ interruptId, namespace }] = thread.interrupts;
const values = await thread.subscribe(["values", "lifecycle"]);
await thread.input.respond({ interrupt_id: interruptId, namespace, response: { decisions: [{ type: "approve" }] } });
for await (const { method, params } of values) {
  if (method === "values") seen.messages = params.data.messages.map((message) => message.content);
}
await thread.close();
console.log(JSON.stringify(seen));
