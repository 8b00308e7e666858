// What the page says while it loads, waits or has failed.

import { byId, el, fill } from "./dom.js";
import { sentence } from "./words.js";

const waiters = new Set();
const waiting = el("p.note.waiting", {}, "The collection is being updated. This page goes on as soon as it is free.");

/** Notes go where they can be seen: an open comparison covers the page. */
function notes() {
  (byId("compare").open ? byId("compare") : document.querySelector("main")).prepend(byId("status"));
  return byId("status");
}

export function showLoading(loading) {
  document.querySelector("main").ariaBusy = String(loading);
  if (loading) fill(notes());
}

/** Returns the function that ends this wait. */
export function showWaiting() {
  const end = () => {
    waiters.delete(end);
    if (!waiters.size) waiting.remove();
  };
  waiters.add(end);
  if (!waiting.isConnected) notes().append(waiting);
  return end;
}

export function showError(error, retry) {
  const again = retry && el("button", { onclick: retry }, "Try again");
  fill(notes(), el("p.note.error", {}, el("span", {}, sentence(error.message)), again));
}

export function announce(text) {
  byId("announcement").textContent = text;
}
