// Where a memory came from, and the versions that it has had.

import { button, day, h, when } from "../dom.js";
import { reporting } from "../notices.js";
import { api } from "../session.js";
import { loadNames, messageLink, nameOf } from "./thread_names.js";

export const loadSources = (memories) => loadNames(memories.map((each) => each.source.thread_id));

/** All that `sourceLine` shows, as data, so that a card is drawn again when its thread is renamed or deleted. */
export const sourceOf = ({ source, updated_at, valid_from }) => ({
  ...source,
  name: source.thread_deleted ? null : nameOf(source.thread_id),
  at: source.said_at ?? valid_from ?? updated_at,
});

export function sourceLine(source) {
  const time = h("time", { dateTime: source.at }, day(source.at));
  if (!source.thread_id) return h("p.source", "Written by hand · ", time);
  const words = source.quote && h("q", { dir: "auto" }, source.quote);
  if (source.name === null) return h("p.source", words, h("span.place", "The thread was deleted · ", time));
  const place = h("span.place", h("span.spoken", " in "), h("bdi.excerpt", source.name), " · ", time);
  return h("p.source", messageLink(source, words, place));
}

function version(each) {
  const from = when(each.valid_from);
  return h(
    "li",
    h("p.text", { dir: "auto" }, each.content),
    h("p.faint", each.valid_until ? `From ${from} until ${when(each.valid_until)}` : `Since ${from}`),
    sourceLine(sourceOf(each)),
  );
}

/** A button, and the list that it opens and closes. */
export function historyOf(path) {
  const list = h("ol.versions", { hidden: true, ariaLabel: "Versions, newest first" });
  const toggle = button(
    "History",
    reporting(async () => {
      const opens = list.hidden;
      if (opens) {
        const versions = [];
        let cursor;
        do {
          const page = await api.get(`${path}/history`, { cursor });
          versions.push(...page.versions);
          cursor = page.next;
        } while (cursor);
        await loadSources(versions);
        list.replaceChildren(...versions.map(version));
      }
      list.hidden = !opens;
      toggle.ariaExpanded = String(opens);
    }),
    ".quiet.push",
  );
  toggle.ariaExpanded = "false";
  return [toggle, list];
}
