// What is remembered about the user: search, add, edit, delete, and the job that reads threads.

import { button, byId, draw, field, h, oneAtATime, when } from "../dom.js";
import { loadJobStatus } from "./job_status.js";
import { api } from "../session.js";
import { dialog, reporting } from "../notices.js";

const KINDS = ["fact", "preference", "plan", "summary"];
const SOURCES = { api: "Added by hand", tool: "Saved by the agent", schedule: "Found by the memory job" };
const query = byId("memory-query");
let pages = 1;
let onChange;

const pathOf = (memory) => `/memories/${encodeURIComponent(memory.id)}`;

export const loadMemories = oneAtATime(async () => {
  const wanted = query.value.trim();
  const memories = [];
  let cursor;
  for (let page = 0; page < pages && cursor !== null; page++) {
    const found = await api.get("/memories", { query: wanted, cursor });
    memories.push(...found.memories);
    cursor = found.next;
  }
  const none = wanted
    ? "No memory matches."
    : "Nothing is remembered yet. Tell the agent about yourself, and the memory job will find it.";
  const items = memories.map((each) => [each.id, each, item]);
  draw(byId("memory-list"), items.length ? items : [["none", none, () => h("li.empty", none)]]);
  byId("more-memories").hidden = !cursor;
});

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

function item(memory) {
  const facts = [
    SOURCES[memory.source.via],
    memory.scope,
    memory.expires_at && `until ${when(memory.expires_at)}`,
  ];
  return h(
    "li.card",
    h("p.text", { dir: "auto" }, memory.content),
    h("p.faint", facts.filter(Boolean).join(" · ")),
    h(
      "div.row",
      h("span.tag", memory.kind),
      memory.pinned && h("span.tag.info", "pinned"),
      button("Edit", () => edit(memory), ".quiet.push"),
      button("Delete", () => forget(memory), ".quiet"),
    ),
  );
}

/** `memoriesChanged` is called after an edit or a deletion. */
export function setUpMemories(memoriesChanged) {
  onChange = memoriesChanged;
  let typing;
  query.oninput = () => {
    pages = 1;
    clearTimeout(typing);
    typing = setTimeout(reporting(loadMemories), 300);
  };
  byId("add-memory").onclick = () => edit(null);
  byId("more-memories").onclick = reporting(() => {
    pages += 1;
    return loadMemories();
  });
}
