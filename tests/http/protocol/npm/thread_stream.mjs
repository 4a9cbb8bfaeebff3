// Follows a turn with a pause through `threads.stream`, and prints what it saw.
import { Client } from "@langchain/langgraph-sdk";

const defaultHeaders = { Authorization: `Bearer ${process.env.TOKEN}` };
const client = new Client({ apiUrl: process.env.URL, defaultHeaders });
const thread = client.threads.stream({ assistantId: "assistant", reconnectDelayMs: () => 20 });
const seen = {};

await thread.run.start({ input: { messages: [{ type: "human", content: "Book" }] } });
for await (const message of thread.messages) {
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
