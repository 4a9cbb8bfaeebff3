// Puts messages together as `useStream` does. It is given lists of `messages` events, and prints each list's messages.
import { readFileSync } from "node:fs";
import { MessageTupleManager, toMessageDict } from "@langchain/langgraph-sdk/ui";

function addUp(events) {
  const manager = new MessageTupleManager();
  const ids = new Set(events.map(([message, metadata]) => manager.add(message, metadata)));
  return [...ids].map((id) => toMessageDict(manager.get(id).chunk));
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(addUp)));
