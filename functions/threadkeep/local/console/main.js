// Puts the console together, and keeps it in step with the server.

import { drawComposer, send, setUpComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { loadCrons } from "./crons.js";
import { byId, field, h, oneAtATime } from "./dom.js";
import { drawGraph, loadGraphs } from "./graphs.js";
import { api, currentToken, openSession, session, useToken, userName } from "./local.js";
import { loadMail } from "./mailbox.js";
import { loadMemories, pollMemories, setUpMemories } from "./memories.js";
import { dialog, reporting, showConnection, showProblem } from "./notices.js";
import { drawThreads, hashOf, loadThreads, titleOf } from "./threads.js";
import { drawTimeline } from "./timeline.js";
import { drawTranscript } from "./transcript.js";

const POLL_MS = 1500;
const PANELS = ["timeline", "memories", "crons", "mailbox"];
const wide = matchMedia("(min-width: 1000px)");
let conversation;
let connection = "starting";
let frame, mailSeen;

const addressed = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
const isShowing = (id) => Boolean(byId(id).offsetParent);

function drawPage() {
  frame = null;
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

/** A wide page shows threads, chat and one panel. A narrow one shows one of the six. */
function show(view) {
  const { dataset } = document.body;
  dataset.view = view;
  if (PANELS.includes(view)) dataset.panel = view;
  for (const tab of byId("tabs").children) {
    tab.ariaPressed = String(tab.dataset.show === (wide.matches ? dataset.panel : view));
  }
  if (connection !== "up") return;
  if (view === "memories") reporting(loadMemories)();
  if (view === "crons") reporting(loadCrons)();
  if (view === "mailbox") reporting(loadMail)();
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
  if (addressed("thread") !== conversation.id) return openThread();
  show("chat");
  await reporting(() => conversation.read(addressed("branch")))();
  byId("scroller").focus();
}

function openThread() {
  conversation?.close();
  conversation = new Conversation(addressed("thread"), redraw);
  conversation.reading = addressed("branch");
  show("chat");
  drawPage();
  if (conversation.isNew) focusComposer();
  poll();
}

function newThread() {
  history.pushState(null, "", "/");
  openThread();
}

function deleteThread() {
  const { path, thread } = conversation;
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
      newThread();
    },
  });
}

function askForToken() {
  const token = h("textarea.code", { rows: 4, spellcheck: false, required: !session.token });
  const hint = session.token
    ? [
        "To be someone else, paste what ",
        h("code", "threadkeep token --user NAME"),
        " prints. Leave it empty to be dev.",
      ]
    : "Paste a token from your identity provider. It is kept in this tab alone.";
  dialog({
    title: "Use another token",
    parts: field("Token", token, hint),
    action: "Use it",
    submit() {
      const given = token.value.trim().replace(/^Bearer\s+/i, "");
      if (given && !/^[\w-]+\.[\w-]+\.[\w-]+$/.test(given)) throw new Error("This is not a JWT.");
      useToken(given);
      location.assign("/");
    },
  });
}

/** Also after a restart, which may have brought other graphs, settings or another signing secret. */
async function connect() {
  await openSession();
  byId("demo").hidden = !session.demo_model;
  byId("user").textContent = userName() ?? "Sign in";
  if (!currentToken())
    throw Object.assign(new Error("Tokens come from your identity provider."), { status: 401 });
  await loadGraphs();
  redraw();
}

async function catchUp() {
  await Promise.all([
    conversation.poll(),
    loadThreads(),
    isShowing("memories") && pollMemories(),
    isShowing("crons") && loadCrons(),
  ]);
  const mail = conversation.pending.map((each) => each.id + each.mail_status).join();
  if (mail !== mailSeen || isShowing("mailbox")) await loadMail();
  mailSeen = mail;
}

const poll = oneAtATime(async () => {
  const before = connection;
  try {
    if (connection !== "up") await connect();
    connection = "up";
    await catchUp();
    if (before === "down") {
      showConnection(
        "good",
        conversation.pending.length ? "Reconnected. The pause is still here." : "Reconnected.",
      );
      setTimeout(() => connection === "up" && showConnection(null), 10_000);
    } else if (before !== "up") {
      showConnection(null);
    }
  } catch (error) {
    if (error.status === 0 || error.status === 503) {
      connection = "down";
      showConnection("warn", `${error.message} This page reconnects by itself.`);
    } else if (error.status === 401) {
      connection = "refused";
      showConnection("warn", `${error.message} Choose “${byId("user").textContent}” above to paste a token.`);
    } else {
      if (before !== "up") showConnection(null);
      // A thread that was deleted between two reads is noticed by the next poll.
      if (error.status !== 404) showProblem(error);
    }
  }
});

async function keepPolling() {
  if (!document.hidden) await poll();
  setTimeout(keepPolling, POLL_MS);
}

setUpComposer((sentOn) => {
  if (sentOn === conversation) history.replaceState(null, "", hashOf(conversation.id));
  poll();
});
setUpMemories(() => conversation.memoriesChanged());
for (const tab of byId("tabs").children) tab.onclick = () => show(tab.dataset.show);
byId("skip").onclick = () => {
  show("chat");
  byId("draft").focus();
};
for (const list of ["thread-list", "cron-list"]) {
  byId(list).onclick = ({ target }) => target.closest("a") && show("chat");
}
byId("new-thread").onclick = newThread;
byId("delete-thread").onclick = deleteThread;
byId("current-branch").onclick = () => read(null);
byId("user").onclick = askForToken;
byId("graph").onchange = redraw;
wide.onchange = () => show(document.body.dataset.view);
addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", () => document.hidden || poll());
openThread();
setTimeout(keepPolling, POLL_MS);
