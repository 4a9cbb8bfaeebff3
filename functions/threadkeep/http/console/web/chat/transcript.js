// The middle of the page: messages, tool calls, approvals, and the state of a graph that has no messages.

import { messageKey } from "../address.js";
import { approvalCard, drawCard, receipt } from "../approvals/card.js";
import { attachedFiles } from "./attachments.js";
import { button, byId, draw, h } from "../dom.js";
import { editMessage } from "./forks.js";
import { host } from "../session.js";
import { reporting } from "../notices.js";
import { sourceLine, sourceOf } from "./sources.js";
import { pretty } from "../values.js";

const SHORT_RESULT = 240;

function signature(name, args) {
  const given = Object.entries(args ?? {}).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  return [h("b", name), args ? `(${given.join(", ")})` : "(…)"];
}

function toolCall({ name, args }) {
  return h("p.tool", h("span.tag", "Tool call"), h("code", signature(name, args)));
}

function toolResult({ name, content, status }) {
  const tag = h(
    status === "error" ? "span.tag.bad" : "span.tag",
    status === "error" ? "Tool error" : "Result",
  );
  if (content.length <= SHORT_RESULT) return h("p.tool", tag, h("code", content));
  return h(
    "details.tool-result",
    h("summary", tag, " ", h("code", `${name ?? ""} · ${content.length} characters`)),
    h("pre", content),
  );
}

function message([{ role, content, tool_calls: calls, ...rest }, memories, forkFrom], conversation) {
  if (role === "tool") return toolResult({ content, ...rest });
  const text =
    content && h("p.text", { dir: "auto" }, h("span.spoken", role === "user" ? "You: " : "Agent: "), content);
  if (role === "user") {
    const fork =
      forkFrom &&
      button("Edit and fork", () => editMessage(conversation, forkFrom, content, rest.files), ".quiet");
    return h("article.said", attachedFiles(rest.files), text, fork);
  }
  const used =
    memories?.length > 0 &&
    h(
      "ul",
      memories.map(([words, source]) => h("li", h("p.text", { dir: "auto" }, words), sourceLine(source))),
    );
  return h(
    "article.answer.stack",
    text,
    rest.cut_off &&
      h("p.receipt", h("span.tag.warn", "Cut off"), "The run stopped before this answer was finished."),
    calls.map(toolCall),
    used && h("aside.recalled", { ariaLabel: "Memories used" }, h("b", "Memories used"), used),
  );
}

function marked(node, isSought) {
  node.classList.toggle("sought", isSought);
  node.ariaCurrent = isSought ? "location" : null;
  if (isSought) node.tabIndex = -1;
  return node;
}

/** A screen reader goes on from the focus, and so does the Tab key. */
function reveal(node, scroller) {
  node.scrollIntoView({ block: node.offsetHeight < scroller.clientHeight ? "center" : "start" });
  node.focus({ preventScroll: true });
}

function messageItems(conversation) {
  const { checkpoints, recalled, decisions, tip, isOld } = conversation;
  const stored = new Set(conversation.messages.flatMap((each) => [each.id, each.tool_call_id]));
  const live = [...conversation.live.values()].filter((each) => !stored.has(each.tool_call_id ?? each.id));
  const origins = checkpoints.origins(tip);
  const sought =
    conversation.sought &&
    conversation.messages.findLast((each) => messageKey(each.id, each.content) === conversation.sought);
  const receipts = (after) =>
    decisions
      .filter((each) => each.after === after)
      .map((each) => [
        `receipt:${each.approval.id}`,
        [each.approval.status, each.byCall],
        () => receipt(each),
      ]);
  const item = (each, place) => {
    const forkFrom = each.role === "user" && checkpoints.beforeInput(origins.get(each.id));
    const memories = recalled.get(each.id)?.map((memory) => [memory.content, sourceOf(memory)]);
    const data = [each, memories, forkFrom];
    const mark = (node) => marked(node, each === sought);
    return [each.id ?? place, data, () => mark(message(data, conversation)), mark];
  };
  return [
    ...receipts(0),
    ...conversation.messages.flatMap((each, place) => [item(each, place), ...receipts(place + 1)]),
    ...(isOld ? [] : live.map(item)),
  ];
}

function stateCard({ values, next }) {
  const where = next.length ? `Next: ${next.join(", ")}` : "Finished";
  return h(
    "section.state",
    { ariaLabel: "State" },
    h("div.row.spread", h("h3", "State"), h("span.faint", where)),
    h("pre", pretty(values)),
  );
}

function welcome(graph) {
  return h(
    "div.welcome.stack",
    h("h2", `Run ${graph.name}`),
    graph.description && h("p", graph.description),
    h(
      "p.faint",
      graph.takesMessages ? "Send it a message." : "It takes no messages, so send its input as JSON.",
      " Each step is saved to the timeline, where you can replay or fork it. A pause waits here, even across a restart.",
    ),
  );
}

const EFFECTS = {
  done: ["span.tag.good", "Went through"],
  failed: ["span.tag.bad", "Failed"],
  unknown: ["span.tag.bad", "Outcome unknown"],
};

/** What a turn had done before it was cut short. */
function effects(turn) {
  return (turn.effects ?? []).map(({ name, args, state, result }) =>
    h("p.tool", h(...EFFECTS[state]), h("code", signature(name, args ?? {}), result && ` → ${result}`)),
  );
}

function stopped(turn) {
  const text = turn.effects ? "The run was stopped, but it had already called:" : "The run was stopped.";
  return h("div.stack", h("p.receipt", text), effects(turn));
}

function ending(conversation) {
  const { turn, working, checkpoints } = conversation;
  if (working) return ["working", null, () => h("p.working", "Working")];
  const head = checkpoints.list[0];
  const retry = () =>
    button(
      "Try again",
      reporting(() => conversation.replay(head.checkpoint_id)),
      ".quiet",
    );
  if (turn?.status === "error") {
    const { detail, code } = turn.error;
    const build = () =>
      h(
        "div.stack",
        h(
          "p.notice.bad",
          h("span", "The run failed. ", detail, " ", h("code", code)),
          head?.next.length > 0 && retry(),
        ),
        effects(turn),
      );
    return ["failed", [turn, head?.checkpoint_id], build];
  }
  return turn?.status === "cancelled" && ["stopped", turn, () => stopped(turn)];
}

/** `page` has the chosen `graph`, and `show(view)`, `suggest(text)` and `decided()`. */
export function drawTranscript(conversation, page) {
  const { id, tip: head, isOld, loaded } = conversation;
  const [pending, working] = isOld ? [[], false] : [conversation.pending, conversation.working];
  const messages = messageItems(conversation);
  const isEmpty = loaded && !head && !working && !conversation.turn;
  const showsState = head && !conversation.messages.length && !(working && page.graph?.takesMessages);
  const earlier = () =>
    button(
      conversation.messages.length ? "Earlier messages" : "Earlier decisions",
      reporting(() => conversation.showEarlier()),
      ".quiet",
    );
  const options = { own: true, changed: page.decided };
  const card = (each) => [
    each.id,
    null,
    () => approvalCard(each, options),
    (node) => drawCard(node, each, options),
  ];
  const items = [
    isEmpty && page.graph && (host.chat?.welcome(page) || ["welcome", page.graph, welcome]),
    conversation.hasEarlier && ["earlier", id, earlier],
    ...messages,
    showsState && ["state", [head.values, head.next], () => stateCard(head)],
    ...pending.map(card),
    pending.length > 0 && host.chat?.tip(pending, page),
    !isOld && ending(conversation),
  ];
  const scroller = byId("scroller");
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  draw(
    byId("transcript"),
    items.filter(Boolean).map(([key, ...rest]) => [`${id}/${key}`, ...rest]),
  );
  // A screen reader then reads an answer once, when it is whole.
  scroller.ariaBusy = String(working);
  if (isEmpty) return;
  const branch = isOld ? `${id}/${head.checkpoint_id}` : id;
  if (atEnd || scroller.dataset.branch !== branch) scroller.scrollTop = scroller.scrollHeight;
  scroller.dataset.branch = branch;
  const sought = conversation.wantsReveal && scroller.querySelector(".sought");
  if (sought) reveal(sought, scroller);
  conversation.wantsReveal = false;
}
