// Where the memory job has failed, why, and what happens next.

import { byId, count, draw, h, oneAtATime, when } from "../dom.js";
import { api } from "../session.js";
import { loadNames, messageLink, nameOf } from "./thread_names.js";

const SHOWN = 5;

function nextTry(retryAt) {
  if (!retryAt) return "It has given up, and tries again when the thread next changes.";
  return new Date(retryAt) - Date.now() < 60_000
    ? "It tries again soon."
    : `It tries again after ${when(retryAt)}.`;
}

/** An outage fails every thread in the same way, which is said once. */
function notice({ failed, shown }) {
  const thread = ({ thread_id, name, at }) =>
    h("li", messageLink({ thread_id }, h("bdi.excerpt", name)), " ", h("span", at));
  const cause = (words) =>
    h("div", h("p", words), h("ul", shown.filter((each) => each.words === words).map(thread)));
  return h(
    "div.job-failed.bad.stack",
    h("b", `The memory job failed on ${count(failed, "thread")}, so memories may be missing.`),
    [...new Set(shown.map((each) => each.words))].map(cause),
    failed > shown.length && h("p", `And ${failed - shown.length} more.`),
  );
}

/** Gives the status that it has drawn. */
export const loadJobStatus = oneAtATime(async () => {
  const status = await api.get("/memories/job");
  const failures = status.failures.slice(0, SHOWN);
  await loadNames(failures.map((each) => each.thread_id));
  // As text, so that a retry which changes none of the words is not read out again.
  const shown = failures.map(({ thread_id, failed_at, detail, retry_at }) => ({
    thread_id,
    name: nameOf(thread_id) ?? thread_id,
    at: when(failed_at),
    words: `${detail} ${nextTry(retry_at)}`,
  }));
  draw(byId("job-status"), [status.failed > 0 && ["failed", { failed: status.failed, shown }, notice]]);
  return status;
});
