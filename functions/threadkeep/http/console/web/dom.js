// Builds the page from nodes. No string is ever read as HTML, and the page's policy would refuse it.

export const byId = (id) => document.getElementById(id);

/** `h("p.faint", { title }, "text", node)`. Children that are null, false or empty are left out. */
export function h(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (parts[0]?.constructor === Object) Object.assign(element, parts.shift());
  element.append(...parts.flat(Infinity).filter((part) => part != null && part !== false && part !== ""));
  return element;
}

export const button = (label, onclick, kind = "") => h(`button${kind}`, { type: "button", onclick }, label);

export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && h("p.faint", hint));

export const newTabLink = (label, href, kind = "") =>
  h(`a${kind}`, { href, target: "_blank", rel: "noopener" }, label);

const drawn = new WeakMap();

/**
 * Makes `parent` hold `items`, each `[key, data, build]`. An item is built again only when its data changes, so
 * polling disturbs no focus, selection or half-filled form. One that stays is given to its fourth part, if it has one.
 */
export function draw(parent, items) {
  const before = drawn.get(parent) ?? new Map();
  const now = new Map();
  let refocus;
  for (const [key, data, build, update] of items.filter(Boolean)) {
    const [version, old] = [JSON.stringify(data), before.get(key)];
    const entry = old && old.version === version ? old : { version, node: build(data) };
    if (entry === old) update?.(entry.node);
    if (old && entry !== old && old.node.contains(document.activeElement)) refocus = entry.node;
    now.set(key, entry);
  }
  const hadFocus = parent.contains(document.activeElement);
  for (const [key, entry] of before) if (now.get(key) !== entry) entry.node.remove();
  [...now.values()].forEach(({ node }, place) => {
    if (parent.children[place] !== node) parent.insertBefore(node, parent.children[place] ?? null);
  });
  drawn.set(parent, now);
  (refocus?.querySelector("[aria-current]") ?? refocus?.querySelector("a, button, summary"))?.focus({
    preventScroll: true,
  });
  // What had the focus is gone, as after a fork or a deletion. The keyboard stays in that part of the page.
  if (hadFocus && document.activeElement === document.body) {
    parent.closest("[tabindex]")?.focus({ preventScroll: true });
  }
}

/** Safari ends a composition before the keydown of its Enter, and marks that only with key code 229. */
export const isEnter = (event) => event.key === "Enter" && !event.isComposing && event.keyCode !== 229;

export function when(timestamp) {
  const moment = new Date(timestamp);
  const today = moment.toDateString() === new Date().toDateString();
  const day = today ? {} : { month: "short", day: "numeric" };
  const year = moment.getFullYear() === new Date().getFullYear() ? {} : { year: "numeric" };
  return moment.toLocaleString([], { ...year, ...day, hour: "numeric", minute: "2-digit" });
}

export const day = (timestamp) => new Date(timestamp).toLocaleDateString([], { dateStyle: "medium" });

export const count = (number, one, many = `${one}s`) => `${number} ${number === 1 ? one : many}`;

/** Lets one call run at a time. Calls made meanwhile share one more run, so each caller sees fresh data. */
export function oneAtATime(task) {
  let running = Promise.resolve();
  let waiting;
  return () =>
    (waiting ??= running
      .catch(() => {})
      .then(() => {
        waiting = null;
        return (running = task());
      }));
}
