// The fragment says what the page shows, so that links, reloads and the Back button all work.

const given = (values) => Object.entries(values).filter(([, value]) => value);

export const addressed = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

export const addressOf = (values) => `#${new URLSearchParams(given(values))}`;

export function section() {
  if (addressed("staff") !== null) return "staff";
  return ["inbox", "decided", "approval"].some((name) => addressed(name) !== null) ? "inbox" : "chat";
}

export const BY_TEXT = "text:";

/** How an address names a message. One with no id goes by a checksum, which keeps its words out of the address. */
export function messageKey(id, content) {
  if (id) return id;
  const sum = [...content].reduce((total, each) => (Math.imul(total, 31) + each.codePointAt(0)) >>> 0, 0);
  return BY_TEXT + sum.toString(36);
}
