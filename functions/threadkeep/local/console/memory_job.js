// The button that runs the memory job now, which a deployment runs on its schedule.

import { loadJobStatus } from "../../http/console/web/chat/job_status.js";
import { loadMemories } from "../../http/console/web/chat/memories.js";
import { button, byId, count } from "../../http/console/web/dom.js";
import { reporting } from "../../http/console/web/notices.js";
import { runMemoryJob } from "./local.js";

const LOOK_MS = 500;
let running = false;

function say(text) {
  if (byId("memory-status").textContent !== text) byId("memory-status").textContent = text;
}

async function run() {
  say("Starting…");
  const { threads_staged: staged, threads_retried: retried } = await runMemoryJob();
  byId("memory-query").value = "";
  let status = await loadJobStatus();
  const hadWork = staged + retried + status.pending > 0;
  while (status.pending) {
    say(`Reading ${count(status.pending, "thread")}…`);
    await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
    status = await loadJobStatus();
  }
  await loadMemories();
  // The notice of a failure says the rest, and goes when a retry succeeds.
  if (status.failed) return "";
  return hadWork ? "The memory job has finished." : "No thread has anything new to read.";
}

export const memoryJobButton = button(
  "Run the memory job",
  reporting(async () => {
    if (running) return;
    running = true;
    let outcome = "";
    try {
      outcome = await run();
    } finally {
      running = false;
      say(outcome);
    }
  }),
);
