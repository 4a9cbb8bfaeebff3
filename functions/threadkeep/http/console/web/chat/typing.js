// What a search box needs to answer as one types.

const PAUSE_MS = 200;

/** Calls `search` at a pause in typing, and at once for Enter. Half-composed text, such as pinyin, is not sought. */
export function onTyping(input, search) {
  let timer;
  const after = (ms) => {
    clearTimeout(timer);
    timer = setTimeout(search, ms);
  };
  input.addEventListener("input", (event) => event.isComposing || after(PAUSE_MS));
  input.addEventListener("compositionend", () => after(PAUSE_MS));
  input.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && after(0));
}

/**
 * Gives a function that calls `load(query)` and then `show(found, query)`. A reply or a failure is dropped if the box
 * has changed since, or if a later call has been shown.
 */
export function latestOf(input, load, show) {
  let [started, shown] = [0, 0];
  return async () => {
    const [query, turn] = [input.value.trim(), ++started];
    const isLate = () => turn < shown || query !== input.value.trim();
    try {
      const found = await load(query);
      if (isLate()) return;
      shown = turn;
      show(found, query);
    } catch (error) {
      if (!isLate()) throw error;
    }
  };
}
