// Drives a deployment with the npm SDK, and prints what it saw as JSON.
import { Client } from "@langchain/langgraph-sdk";

const { URL: apiUrl, TOKEN: token, STEPS: steps } = process.env;
const { runs, threads, assistants, store, crons } = new Client({
  apiUrl,
  apiKey: null,
  defaultHeaders: { Authorization: `Bearer ${token}` },
});
const start = (thread, graph, input) => runs.wait(thread, graph, { input, ifNotExists: "create" });
const seen = { counts: [], answers: [], ticks: [] };

for (const thread of ["用户-小张", "用户-小张", "用户-小李"]) {
  seen.counts.push((await start(thread, "counter", {})).count);
}

for (const resume of ["同意", false, "", 0]) {
  await start("review", "review", {});
  seen.card = (await threads.getState("review")).tasks[0].interrupts[0].value;
  seen.answers.push((await runs.wait("review", "review", { input: {}, command: { resume } })).answer);
}

await start("guarded", "guarded", {});
seen.guarded = [(await threads.getState("guarded")).next, await runs.wait("guarded", "guarded", { input: null })];

await start("trip", "trip", { wish: "东京" });
const [tip] = await threads.getHistory("trip", { limit: 1 });
const [point] = await threads.getHistory("trip", { limit: 1, before: { configurable: tip.checkpoint } });
const values = { plan: "改成去大阪，预算砍半" };
const fork = await threads.updateState("trip", { values, asNode: "planner", checkpoint: point.checkpoint });
seen.branches = [
  (await runs.wait("trip", "trip", { checkpointId: fork.configurable.checkpoint_id })).booked,
  (await threads.getState("trip", tip.checkpoint)).values.booked,
];

// The test holds a step of each of these for longer than one reply may take.
const input = { total: 3, url: steps };
for await (const part of runs.stream(null, "ticker", { input, streamMode: ["custom"] })) {
  if (part.event === "custom") seen.ticks.push(part.data.tick);
}
seen.waited = (await start("50% 折扣", "ticker", { ticks: 10, total: 12, url: steps })).ticks;

await threads.patchState("trip", { stars: 5 });
seen.stars = (await threads.getState("trip")).metadata.stars;
const query = { values: { count: 2 }, select: ["thread_id"], extract: { count: "values.count" } };
seen.found = [await threads.search(query), await threads.prune(["用户-小李"])];

await store.putItem(["notes"], "a", { text: "你好" });
seen.item = (await store.getItem(["notes"], "a")).value;
seen.graphs = (await assistants.search()).map((each) => each.graph_id).sort();

const yearly = { schedule: "0 9 1 1 *", timezone: "Asia/Shanghai", input: {}, endTime: "2999-01-01T00:00:00Z" };
const [own, alone] = [await crons.createForThread("trip", "trip", yearly), await crons.create("counter", yearly)];
const off = await crons.update(own.cron_id, { enabled: false, endTime: null });
await crons.delete(alone.cron_id);
const [found] = await crons.search({ threadId: "trip" });
seen.crons = [own.next_run_date.slice(4), off.end_time, found.enabled, await crons.count()];
seen.delayed = (await runs.wait(null, "counter", { input: { count: 1 }, afterSeconds: 1 })).count;

// The third run starts only after the first slice has ended.
seen.followed = [];
for await (const part of threads.joinStream("用户-小张", { lastEventId: "-" })) {
  if (part.event !== "values") continue;
  seen.followed.push(part.data.count);
  if (part.data.count === 2) await start("用户-小张", "counter", {});
  if (part.data.count === 3) break;
}

const later = { assistantId: "counter", input: {}, afterSeconds: 600, signal: new AbortController().signal };
const [first, second] = await runs.createBatch([later, later]);
await runs.cancelMany({ threadId: first.thread_id, runIds: [first.run_id] });
await runs.delete(second.thread_id, second.run_id);
seen.batch = [(await runs.get(first.thread_id, first.run_id)).status, await runs.list(second.thread_id)];
console.log(JSON.stringify(seen));
