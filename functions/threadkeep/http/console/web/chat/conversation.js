// The open thread: what the server says of it, and the runs that the console starts or follows on it.

import { BY_TEXT, messageKey } from "../address.js";
import { threadPath } from "../api.js";
import { filesIn } from "./attachments.js";
import { Checkpoints, roleOf, textOf } from "./checkpoints.js";
import { Decisions } from "./decisions.js";
import { oneAtATime } from "../dom.js";
import { api } from "../session.js";
import { showProblem } from "../notices.js";
import { loadSources } from "./sources.js";
import { same } from "../values.js";

const PAGE = 50;
const LARGEST_PAGE = 200;
const DECISIONS_PER_MESSAGE = 4;
/** Each holds a whole state, so no more are read unasked. */
const MOST_CHECKPOINTS = 200;

export class Conversation {
  /** Null until the thread exists. */
  thread = null;
  loaded = false;
  messages = [];
  hasEarlier = false;
  /** The approvals that wait. */
  pending = [];
  /** Those of the shown branch that have closed, as `Decisions` gives them. */
  decisions = [];
  /** The last checkpoint of the shown branch. */
  tip = undefined;
  /** The id of an old branch's last checkpoint, while that is the branch to show. `isOld` once it is shown. */
  reading = null;
  isOld = false;
  /** The id of the message that a link has led to, and whether the page has yet to scroll there. */
  sought = undefined;
  wantsReveal = false;
  runs = [];
  /** The turn of the newest run. */
  turn = null;
  /** By the id of an answer, the memories that the model was given. */
  recalled = new Map();
  /** By id, the messages that a stream has brought and the history may not have yet. */
  live = new Map();
  #wanted = PAGE;
  #isSeeking = false;
  #stream = null;
  #closed = false;
  #seen;
  #recalls = new Map();
  #decisions;

  /** With no `id`, the first run makes the thread. */
  constructor(id, changed) {
    this.isNew = this.loaded = !id;
    this.id = id || crypto.randomUUID();
    this.path = threadPath(this.id);
    this.checkpoints = new Checkpoints(this.id);
    this.#decisions = new Decisions(this.id, (checkpointId) => this.checkpoints.get(checkpointId));
    this.changed = () => this.#closed || changed();
    this.reload = oneAtATime(() => this.#load());
  }

  get working() {
    return Boolean(this.#stream) || this.thread?.status === "busy";
  }

  /** The assistant of its last run, or else its graph. */
  get assistant() {
    return this.runs[0]?.assistant_id ?? this.thread?.metadata.graph_id;
  }

  /** Its runs go on. One that the server has not taken yet is still sent. */
  close() {
    this.#closed = true;
    if (this.#stream?.runId) this.#stream.stop.abort();
  }

  /** Notices what happened elsewhere: a decision from an email, a message from another client. */
  async poll() {
    if (this.isNew) return;
    if (!same(await this.#glance(), this.#seen) || (await this.#approvalsChanged())) await this.reload();
    const running = this.runs.find((each) => each.status === "running");
    if (running && !this.#stream && !this.#closed) {
      this.#follow((signal) => api.join(this.id, running.run_id, { signal })).catch(() => {});
    }
  }

  /** A mail, a vote or an escalation leaves the thread as it was. */
  async #approvalsChanged() {
    if (!this.pending.some((each) => each.approver || each.mail_status === "pending")) return false;
    return !same((await this.#waiting()).reverse(), this.pending);
  }

  #waiting() {
    return api.approvals({ thread_id: this.id, status: "pending", limit: 200 });
  }

  async #glance() {
    const select = ["thread_id", "status", "updated_at", "metadata"];
    const [thread] = await api.call("POST", "/threads/search", { ids: [this.id], select });
    const runs = thread ? await api.list((page) => api.get(`${this.path}/runs`, page), 5) : [];
    return { thread: thread ?? null, runs };
  }

  async #load() {
    if (this.isNew) return;
    // Read first, so that a change during the other reads is noticed by the next poll.
    const seen = await this.#glance();
    const { thread, runs } = seen;
    const checkpoints = thread ? this.checkpoints : new Checkpoints(this.id);
    const [pending, turn] = await Promise.all([
      this.#waiting(),
      runs[0] && api.get(`/chat/runs/${runs[0].run_id}`),
      thread && checkpoints.loadNewer(),
    ]);
    const sought = await this.#locate(thread);
    const old = thread && (await this.#oldTip());
    const tip = old ?? checkpoints.list[0];
    const history = thread ? await this.#history(old, sought) : { messages: [] };
    const limit = this.#wanted * DECISIONS_PER_MESSAGE;
    const decisions = tip ? await this.#decisions.on(tip, history, limit) : { list: [] };
    Object.assign(this, { thread, runs, turn, checkpoints, loaded: true });
    // One may have closed between the two reads.
    this.pending = pending
      .reverse()
      .filter(({ id }) => !decisions.list.some((each) => each.approval.id === id));
    Object.assign(this, { tip, isOld: Boolean(old), messages: history.messages, decisions: decisions.list });
    this.hasEarlier = Boolean(history.next || decisions.hasEarlier);
    this.wantsReveal ||= Boolean(sought);
    this.changed();
    await this.#loadRecalled();
    // The memories under earlier answers have moved it.
    this.wantsReveal ||= Boolean(sought);
    this.#seen = seen;
  }

  /** Has the next load open the branch and the pages that hold this message. */
  seek(messageId) {
    this.sought = messageId ?? undefined;
    this.#isSeeking = Boolean(messageId);
  }

  /** Chooses the branch for a message that is newly sought, and gives its id if there is one. */
  async #locate(thread) {
    if (!this.#isSeeking) return undefined;
    const { sought } = this;
    let [branch, missing] = [null, !thread && "That thread has been deleted."];
    try {
      const query = { thread_id: this.id, message_id: sought, limit: 1 };
      if (thread && !sought.startsWith(BY_TEXT))
        branch = (await api.get("/chat/history", query)).checkpoint_id ?? null;
    } catch (error) {
      if (error.code !== "message_not_found") throw error;
      missing = "That message is no longer stored in this thread.";
    }
    if (sought !== this.sought || this.#closed) return undefined;
    [this.#isSeeking, this.reading] = [false, branch];
    if (missing) showProblem(new Error(missing));
    return missing ? undefined : sought;
  }

  /** An address may name a branch that has since been pruned or rolled back. */
  async #oldTip() {
    const id = this.reading;
    if (!id || id === this.checkpoints.list[0]?.checkpoint_id) return undefined;
    try {
      return this.checkpoints.get(id) ?? (await api.get(`${this.path}/state/${encodeURIComponent(id)}`));
    } catch (error) {
      if (error.status !== 404) throw error;
      showProblem(new Error("That branch is no longer stored. This is the current one."));
      this.reading = null;
    }
  }

  /** Shows the branch that ends at this checkpoint, or with null the current one. It changes nothing. */
  read(checkpointId) {
    this.reading = checkpointId;
    return this.reload();
  }

  async #history(old, sought) {
    const history = { messages: [], next: null };
    const query = { thread_id: this.id, checkpoint_id: old?.checkpoint_id };
    const lacksSought = () =>
      sought && !history.messages.some((each) => messageKey(each.id, each.content) === sought);
    do {
      const left = this.#wanted - history.messages.length;
      const limit = left > 0 ? Math.min(Math.max(left, PAGE), LARGEST_PAGE) : LARGEST_PAGE;
      const page = await api.get("/chat/history", { ...query, limit, cursor: history.next });
      Object.assign(history, { messages: [...page.messages, ...history.messages], next: page.next });
    } while (history.next && (history.messages.length < this.#wanted || lacksSought()));
    if (lacksSought()) showProblem(new Error("That message could not be found on this branch."));
    else if (sought) this.#wanted = Math.max(this.#wanted, history.messages.length);
    return history;
  }

  /** A checkpoint names the run that wrote an answer, and that run's turn lists the memories. */
  async #loadRecalled() {
    const origins = this.checkpoints.origins(this.tip);
    const answers = this.messages.filter((each) => each.role === "assistant" && !each.tool_calls.length);
    const recalled = new Map();
    for (const { id } of answers) {
      const runId = origins.get(id)?.metadata.run_id;
      if (runId && !this.#recalls.has(runId)) {
        const turn = this.turn?.run_id === runId ? this.turn : await this.#turnOf(runId);
        if (turn.status !== "running") this.#recalls.set(runId, turn.memories_used);
      }
      recalled.set(id, this.#recalls.get(runId));
    }
    await loadSources([...recalled.values()].flatMap((memories) => memories ?? []));
    this.recalled = recalled;
    this.changed();
    // A page of messages reaches further back than a page of checkpoints.
    const isShort = answers[0]?.id && !origins.has(answers[0].id) && !this.#closed;
    const usesMemory = [...recalled.values()].some((memories) => memories?.length);
    const { hasEarlier, list } = this.checkpoints;
    if (isShort && usesMemory && hasEarlier && list.length < MOST_CHECKPOINTS) {
      if (await this.checkpoints.loadEarlier()) await this.#loadRecalled();
    }
  }

  /** A copied thread's checkpoints name runs that may have been deleted since. */
  #turnOf(runId) {
    return api.get(`/chat/runs/${runId}`).catch((error) => {
      if (error.status !== 404) throw error;
      return { memories_used: [] };
    });
  }

  memoriesChanged() {
    this.#recalls.clear();
    return this.reload();
  }

  async showEarlier() {
    this.#wanted += PAGE;
    if (this.checkpoints.hasEarlier) await this.checkpoints.loadEarlier();
    await this.reload();
  }

  /** Resolves once the server has stored the run. `text` is given for a message. `key` makes a second try safe. */
  async send({ assistant, input, text, key }) {
    const [sent] = text === null ? [] : input.messages;
    const message = sent && { ...sent, content: text, files: filesIn(sent.content) };
    const title = message ? text.trim() || message.files[0].filename : JSON.stringify(input);
    const create = async () => {
      const metadata = { title: [...title].slice(0, 80).join("").toWellFormed() };
      const body = { thread_id: this.id, metadata, if_exists: "do_nothing" };
      await api.call("POST", "/threads", body, { patience: 120_000 });
      this.isNew = false;
    };
    await this.#start(
      { assistant_id: assistant, input },
      { key, message, first: this.thread ? null : create },
    );
  }

  replay(checkpointId) {
    return this.#start({ assistant_id: this.assistant, checkpoint_id: checkpointId });
  }

  forkWithMessage(checkpointId, content) {
    const input = { messages: [{ role: "user", content }] };
    return this.#start({ assistant_id: this.assistant, checkpoint_id: checkpointId, input });
  }

  async forkWithState(checkpointId, values, asNode) {
    const change = { values, checkpoint_id: checkpointId, as_node: asNode, overwrite: true };
    const { checkpoint_id: written } = await api.call("POST", `${this.path}/state`, change);
    this.reading = null;
    const { next } = await api.get(`${this.path}/state/${written}`, { select: "next" });
    await (next.length ? this.replay(written) : this.reload());
  }

  async stop() {
    const runId = this.#stream ? this.#stream.runId : this.runs[0]?.run_id;
    if (runId) await api.call("POST", `/chat/runs/${runId}/cancel`);
    await this.reload();
  }

  #start(body, { key, message, first } = {}) {
    if (this.working) throw new Error("This thread has a run under way. Wait for it, or stop it.");
    const { id } = this;
    this.seek(null);
    async function* events(signal) {
      await first?.();
      yield* api.run(id, { ...body, stream_mode: ["messages-tuple"] }, { key, signal });
    }
    if (message) this.live.set(message.id, { ...message, tool_calls: [] });
    return new Promise((resolve, reject) => this.#follow(events, resolve).then(resolve, reject));
  }

  /** Fails only if the run was never stored. After that, polling has the last word on how it ended. */
  async #follow(open, stored) {
    const stream = (this.#stream = { stop: new AbortController() });
    this.changed();
    try {
      for await (const { event, data } of open(stream.stop.signal)) {
        if (event === "metadata") {
          // A later one says that a step runs again, and so will say its message again.
          for (const [id, each] of this.live) if (each.role !== "user") this.live.delete(id);
          stream.runId = data.run_id;
          // The console's own run makes a new current branch, and that is what its author wants to see.
          if (stored && (this.reading || this.isOld)) this.read(null).catch(() => {});
          stored?.();
          if (this.#closed) break;
        } else if (event === "messages") {
          this.#take(data[0]);
        }
        this.changed();
      }
    } catch (error) {
      if (!stream.runId) throw error;
      if (error.status && error.status !== 404) showProblem(error);
    } finally {
      if (stream.runId && !this.#closed) await this.reload().catch(() => {});
      this.#stream = null;
      this.live.clear();
      this.changed();
    }
  }

  #take(part) {
    const role = roleOf(part);
    if (!role) return;
    const earlier = part.type === "AIMessageChunk" ? this.live.get(part.id) : null;
    const content = (earlier?.content ?? "") + textOf(part.content);
    // A call's arguments come in pieces. It is shown by name until the history has all of it.
    const named = (part.tool_call_chunks ?? part.tool_calls ?? []).filter((each) => each.name);
    const calls = [...(earlier?.tool_calls ?? []), ...named.map(({ id, name }) => ({ id, name }))];
    const { id, name, status, tool_call_id } = part;
    this.live.set(id, { id, role, name, status, tool_call_id, content, tool_calls: calls });
  }
}
