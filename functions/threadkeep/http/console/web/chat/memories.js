// What is remembered about the user: search, add, edit, delete, and the job that reads threads.

import { button, byId, count, draw, field, h, when } from "../dom.js";
import { loadJobStatus } from "./job_status.js";
import { api } from "../session.js";
import { dialog, reporting } from "../notices.js";
import { historyOf, loadSources, sourceLine, sourceOf } from "./sources.js";
import { latestOf, onTyping } from "./typing.js";

const KINDS = ["fact", "preference", "plan", "summary"];
const SOURCES = { tool: "Saved by the agent", schedule: "Found by the memory job" };
const query = byId("memory-query");
let pages = 1;
let onChange;

const pathOf = (memory) => `/memories/${encodeURIComponent(memory.id)}`;

async function load(wanted) {
  const memories = [];
  let cursor;
  for (let page = 0; page < pages && cursor !== null; page++) {
    const found = await api.get("/memories", { query: wanted, cursor });
    memories.push(...found.memories);
    cursor = found.next;
  }
  await loadSources(memories);
  return { memories, hasMore: Boolean(cursor) };
}

function show({ memories, hasMore }, wanted) {
  const none = wanted
    ? "No memory matches."
    : "Nothing is remembered yet. Tell the agent about yourself, and the memory job will find it.";
  const items = memories.map((each) => [each.id, [each, sourceOf(each)], item]);
  draw(byId("memory-list"), items.length ? items : [["none", none, () => h("li.empty", none)]]);
  byId("more-memories").hidden = !hasMore;
  byId("memory-count").textContent = wanted && `${count(memories.length, "memory", "memories")} shown`;
}

export const loadMemories = latestOf(query, load, show);

/** A search may call the embedding model, so it is not repeated unasked. */
export const pollMemories = () => Promise.all([loadJobStatus(), query.value.trim() || loadMemories()]);

const changed = () => reporting(() => Promise.all([loadMemories(), onChange()]))();

function edit(memory) {
  const content = h("textarea", { value: memory?.content ?? "", rows: 3, required: true });
  const kinds = KINDS.map((each) => h("option", { selected: each === memory?.kind }, each));
  const kind = h("select", { ariaLabel: "Kind" }, kinds);
  const scope = h("input", { value: memory?.scope ?? "" });
  const pinned = h("input", { type: "checkbox", checked: Boolean(memory?.pinned) });
  dialog({
    title: memory ? "Edit this memory" : "Add a memory",
    parts: [
      field("What to remember", content),
      field("Kind", kind),
      field("Where it applies (optional)", scope),
      h("label", pinned, " Pinned: in every prompt"),
    ],
    action: "Save",
    async submit() {
      const given = {
        content: content.value,
        kind: kind.value,
        scope: scope.value || null,
        pinned: pinned.checked,
      };
      const changes = Object.entries(given).filter(([name, value]) => value !== memory?.[name]);
      await api.call(
        memory ? "PATCH" : "POST",
        memory ? pathOf(memory) : "/memories",
        Object.fromEntries(changes),
      );
      changed();
    },
  });
}

function forget(memory) {
  dialog({
    title: "Delete this memory?",
    parts: [h("p.text", memory.content), h("p.faint", "Old conversations will not bring it back.")],
    action: "Delete",
    danger: true,
    async submit() {
      await api.call("DELETE", pathOf(memory));
      changed();
    },
  });
}

function item([memory, source]) {
  const [history, versions] = memory.kind === "summary" ? [] : historyOf(pathOf(memory));
  const facts = [SOURCES[source.via], memory.scope, memory.expires_at && `until ${when(memory.expires_at)}`];
  return h(
    "li.card",
    h("p.text", { dir: "auto" }, memory.content),
    sourceLine(source),
    facts.some(Boolean) && h("p.faint", facts.filter(Boolean).join(" · ")),
    h(
      "div.row",
      h("span.tag", memory.kind),
      memory.pinned && h("span.tag.info", "pinned"),
      history,
      button("Edit", () => edit(memory), history ? ".quiet" : ".quiet.push"),
      button("Delete", () => forget(memory), ".quiet"),
    ),
    versions,
  );
}

/** `memoriesChanged` is called after an edit or a deletion. */
export function setUpMemories(memoriesChanged) {
  onChange = memoriesChanged;
  onTyping(
    query,
    reporting(() => {
      pages = 1;
      return loadMemories();
    }),
  );
  byId("add-memory").onclick = () => edit(null);
  byId("more-memories").onclick = reporting(() => {
    pages += 1;
    return loadMemories();
  });
}
