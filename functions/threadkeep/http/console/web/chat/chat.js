// The chat: the list of threads, the open one, and the panel beside it.

import { addressed } from "../address.js";
import { byId, h } from "../dom.js";
import { dialog, reporting } from "../notices.js";
import { api, host } from "../session.js";
import { drawComposer, send, setUpComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { loadCrons } from "./crons.js";
import { drawGraph, loadGraphs } from "./graphs.js";
import { loadJobStatus } from "./job_status.js";
import { loadMemories, pollMemories, setUpMemories } from "./memories.js";
import { searchChats, setUpSearch } from "./search.js";
import { forgetName } from "./thread_names.js";
import { drawThreads, hashOf, loadThreads, titleOf } from "./threads.js";
import { drawTimeline } from "./timeline.js";
import { drawTranscript } from "./transcript.js";

const wide = matchMedia("(min-width: 1000px)");
let conversation, frame, poll;
let hasGraphs = false;

const isShowing = (id) => Boolean(byId(id).offsetParent);
const isOpen = () => document.body.dataset.section === "chat";

function drawPage() {
  frame = null;
  if (!isOpen()) return;
  byId("to-chat").hash = conversation.isNew ? "chat" : hashOf(conversation.id);
  const graph = drawGraph(conversation);
  const title = conversation.thread ? titleOf(conversation.thread) : conversation.loaded ? "New thread" : "";
  byId("title").textContent = title;
  byId("delete-thread").hidden = !conversation.thread;
  document.title = conversation.pending.length ? "Waiting · Threadkeep" : "Threadkeep";
  drawComposer(conversation, graph);
  drawTranscript(conversation, { graph, show, suggest, decided });
  drawThreads(conversation.thread);
  drawTimeline(conversation, { takesMessages: graph?.takesMessages, read });
  byId("old-branch").hidden = !conversation.isOld;
  byId("composer").hidden = conversation.isOld;
  // A fork leaves the branch that was being read, and so must the address.
  if (addressed("branch") && addressed("thread") === conversation.id && !conversation.reading) {
    history.replaceState(null, "", hashOf(conversation.id));
  }
}

/** A stream can bring many events between two frames. */
function redraw() {
  frame ??= requestAnimationFrame(drawPage);
}

/** A wide page shows threads, chat and one panel. A narrow one shows one of them. */
function show(view) {
  const { dataset } = document.body;
  dataset.view = view;
  if (byId(view).matches(".panel")) dataset.panel = view;
  for (const panel of document.querySelectorAll(".panel")) {
    panel.classList.toggle("shown", panel.id === (wide.matches ? dataset.panel : view));
  }
  for (const tab of byId("tabs").children) {
    tab.ariaPressed = String(tab.dataset.show === (wide.matches ? dataset.panel : view));
  }
  if (!hasGraphs) return;
  if (view === "memories") reporting(() => Promise.all([loadMemories(), loadJobStatus()]))();
  if (view === "crons") reporting(loadCrons)();
  host.chat?.show(view);
  redraw();
}

function focusComposer() {
  // On a phone, the keyboard would cover what there is to read.
  if (wide.matches) byId("draft").focus();
}

function suggest(text) {
  reporting(() => send(text))();
  focusComposer();
}

async function decided() {
  await conversation.reload();
  if (byId("scroller").contains(document.activeElement) || document.activeElement === document.body)
    focusComposer();
  poll();
}

/** The address names the branch, so a reload and the browser's Back button both work. */
function read(checkpointId) {
  history.pushState(null, "", hashOf(conversation.id, checkpointId));
  return followAddress();
}

async function followAddress() {
  if (addressed("thread") !== conversation?.id) return openThread();
  show("chat");
  conversation.seek(addressed("message"));
  await reporting(() => conversation.read(addressed("branch")))();
  if (!byId("scroller").contains(document.activeElement) || !conversation.sought) byId("scroller").focus();
}

function openThread() {
  conversation?.close();
  conversation = new Conversation(addressed("thread"), redraw);
  conversation.reading = addressed("branch");
  conversation.seek(addressed("message"));
  show("chat");
  drawPage();
  if (conversation.isNew) focusComposer();
}

function newThread() {
  history.pushState(null, "", "#chat");
  openThread();
  poll();
}

function deleteThread() {
  const { id, path, thread } = conversation;
  dialog({
    title: "Delete this thread?",
    parts: [
      h("p.text", titleOf(thread)),
      h("p.faint", "Its messages, approvals and checkpoints go with it."),
    ],
    action: "Delete",
    danger: true,
    async submit() {
      await api.call("DELETE", path);
      forgetName(id);
      newThread();
      reporting(() => Promise.all([searchChats(), isShowing("memories") && loadMemories()]))();
    },
  });
}

export const chat = {
  open: followAddress,
  async poll() {
    if (!hasGraphs) {
      await loadGraphs();
      hasGraphs = true;
      redraw();
    }
    await Promise.all([
      conversation.poll(),
      loadThreads(),
      isShowing("memories") && pollMemories(),
      isShowing("crons") && loadCrons(),
    ]);
    await host.chat?.poll(conversation);
  },
  reconnected() {
    hasGraphs = false;
  },
  focus() {
    show("chat");
    byId("draft").focus();
  },
  isBusy: () => Boolean(conversation?.working),
  isPaused: () => isOpen() && conversation.pending.length > 0,
};

/** `pollNow` brings the whole page up to date. */
export function setUpChat(pollNow) {
  poll = pollNow;
  setUpComposer((sentOn) => {
    if (sentOn === conversation && isOpen()) history.replaceState(null, "", hashOf(conversation.id));
    poll();
  });
  setUpMemories(() => conversation.memoriesChanged());
  for (const tab of byId("tabs").children) tab.onclick = () => show(tab.dataset.show);
  for (const list of ["thread-list", "cron-list"]) {
    byId(list).onclick = ({ target }) => target.closest("a") && show("chat");
  }
  setUpSearch();
  // A link to the address that is already open fires no `hashchange`.
  addEventListener(
    "click",
    ({ target }) => target.closest("a.to-message")?.hash === location.hash && followAddress(),
  );
  byId("new-thread").onclick = newThread;
  byId("delete-thread").onclick = deleteThread;
  byId("current-branch").onclick = () => read(null);
  byId("graph").onchange = redraw;
  wide.onchange = () => show(document.body.dataset.view);
}
