// The one state that every view and control follows.
/** @import * as T from "hepatree/types" */

export const state = /** @type {T.State} */ ({});

/** @type {[(keyof T.State)[], () => void][]} */
const watchers = [];

/** Call `react` now, and whenever one of these keys changes.
 * @param {(keyof T.State)[]} keys @param {() => void} react */
export function watch(keys, react) {
  watchers.push([keys, react]);
  react();
}

/** @param {Partial<T.State>} changes */
export function update(changes) {
  Object.assign(state, changes);
  for (const [keys, react] of watchers) if (keys.some((key) => key in changes)) react();
}
