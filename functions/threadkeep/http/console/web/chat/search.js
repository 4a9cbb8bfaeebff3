// The search box for conversations. While it holds a query, its results take the place of the list of threads.

import { messageKey } from "../address.js";
import { byId, count, day, draw, h } from "../dom.js";
import { reporting } from "../notices.js";
import { api } from "../session.js";
import { loadNames, messageLink, nameOf } from "./thread_names.js";
import { latestOf, onTyping } from "./typing.js";

const PAGE = 20;
const [BEFORE, LENGTH] = [30, 140];
const box = byId("chat-query");
const segmenter = new Intl.Segmenter([], { granularity: "word" });
let pages = 1;

/** Matches the query's words where they begin a word, or anywhere in a script that has no spaces. */
function patternOf(query) {
  const words = [...segmenter.segment(query)].filter((each) => each.isWordLike).map((each) => each.segment);
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const longestFirst = words.sort((one, other) => other.length - one.length).map(literal);
  return words.length
    ? new RegExp(`(?<![\\p{sc=Latin}\\p{sc=Cyrillic}])(${longestFirst.join("|")})`, "iu")
    : /$^/;
}

/** The part of a message around its first match. */
function excerpt(content, query) {
  const pattern = patternOf(query);
  const first = content.search(pattern);
  const start = content.length > LENGTH && first > BEFORE ? first - BEFORE : 0;
  const text = content.slice(start, start + LENGTH).replace(/^\p{Cs}|\p{Cs}$/gu, "");
  const parts = text.split(pattern).map((part, place) => (place % 2 ? h("mark", part) : part));
  return [start > 0 && "…", parts, start + LENGTH < content.length && "…"];
}

function result([found, name, query]) {
  const who = found.role === "user" ? "You" : "Agent";
  return h(
    "li",
    messageLink(
      { ...found, message_id: messageKey(found.message_id, found.content) },
      h("span.words", { dir: "auto" }, excerpt(found.content, query)),
      h("span.excerpt.faint", h("span.spoken", " in "), h("bdi", name ?? found.thread_id)),
      h("span.faint", ` ${who} · `, h("time", { dateTime: found.said_at }, day(found.said_at))),
    ),
  );
}

async function load(query) {
  const results = [];
  let cursor = query ? undefined : null;
  for (let page = 0; page < pages && cursor !== null; page++) {
    const found = await api.get("/chat/search", { query, limit: PAGE, cursor });
    results.push(...found.results);
    cursor = found.next;
  }
  await loadNames(results.map((each) => each.thread_id));
  return { results, hasMore: Boolean(cursor) };
}

function show({ results, hasMore }, query) {
  const items = results.map((each, place) => [place, [each, nameOf(each.thread_id), query], result]);
  draw(byId("found-list"), items);
  byId("threads").classList.toggle("searching", Boolean(query));
  byId("more-found").hidden = !hasMore;
  const found = results.length
    ? `${hasMore ? "The best " : ""}${count(results.length, "message")}`
    : "No message matches.";
  byId("found-count").textContent = query && found;
}

export const searchChats = latestOf(box, load, show);

export function setUpSearch() {
  onTyping(
    box,
    reporting(() => {
      pages = 1;
      return searchChats();
    }),
  );
  byId("more-found").onclick = reporting(async () => {
    const next = byId("found-list").children.length;
    pages += 1;
    await searchChats();
    byId("found-list").children[next]?.querySelector("a").focus();
  });
}
