// Links to threads and messages from elsewhere in the page, with each thread's title or the word that it is gone.

import { addressOf } from "../address.js";
import { h } from "../dom.js";
import { api } from "../session.js";
import { titleOf } from "./threads.js";

const AT_ONCE = 100;
const FRESH_MS = 30_000;
const readAt = new Map();
/** By id: a title, or null for a thread that is gone. */
const names = new Map();

export const nameOf = (id) =>
  names.has(id) ? names.get(id) : id && titleOf({ thread_id: id, metadata: {} });

/** Where a project refuses lists of threads, they keep their ids as names. */
export async function loadNames(given) {
  const wanted = [...new Set(given)].filter((id) => id && !(Date.now() - readAt.get(id) < FRESH_MS));
  for (let start = 0; start < wanted.length; start += AT_ONCE) {
    const ids = wanted.slice(start, start + AT_ONCE);
    const search = (page) =>
      api.call("POST", "/threads/search", { ...page, ids, select: ["thread_id", "metadata"] });
    try {
      const found = new Map(
        (await api.list(search, ids.length)).map((each) => [each.thread_id, titleOf(each)]),
      );
      for (const id of ids) names.set(id, found.get(id) ?? null);
    } catch (error) {
      if (error.status !== 403) throw error;
    }
    // One that is gone is asked for again, since a thread of that name can be made at any time.
    for (const id of ids) if (names.get(id) !== null) readAt.set(id, Date.now());
  }
}

export const forgetName = (id) => readAt.delete(id);

export const messageLink = ({ thread_id: thread, message_id: message }, ...parts) =>
  h("a.to-message", { href: addressOf({ thread, message }) }, parts);
