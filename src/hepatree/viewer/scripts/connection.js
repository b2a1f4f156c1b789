// Asking the server, and telling the user plainly when that fails.
import { one } from "hepatree/dom.js";

const GONE =
  "The planner has stopped. All that you see is saved. To go on, run hepatree view again and open its new link.";
const MESSAGE_MS = 9000;

/** The server's case is no longer the one that the page shows. */
export class Outdated extends Error {}

let timer = 0;

/** @param {string} text Empty for none. */
export function say(text, lasts = false) {
  clearTimeout(timer);
  Object.assign(one("#message"), { textContent: text, hidden: !text });
  if (text && !lasts) timer = setTimeout(() => say(""), MESSAGE_MS);
}

/** @param {unknown} error */
export function report(error) {
  const text = error instanceof Error ? error.message : String(error);
  say(text, text === GONE);
}

/** @param {string} path @param {Record<string, string>} query @param {object} [body] */
export async function ask(path, query = {}, body = undefined) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => null);
  // A planner that was started anew on the same port refuses the old token.
  if (!answer || answer.status === 403) throw new Error(GONE);
  if (one("#message").textContent === GONE) say("");
  if (answer.status === 409) throw new Outdated();
  if (answer.status === 422) throw new Error((await answer.json()).error);
  if (!answer.ok) throw new Error("That failed, and nothing has changed. The planner's terminal says why.");
  return answer;
}
