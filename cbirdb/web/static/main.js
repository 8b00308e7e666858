// Draws the page from its address, at the start and after each change.

import { DEFAULTS, current, link } from "./address.js";
import * as api from "./api.js";
import { showBrowse } from "./browse.js";
import { byId } from "./dom.js";
import { acceptPictures } from "./intake.js";
import { showSearch } from "./search.js";
import { showError, showLoading } from "./status.js";
import * as words from "./words.js";

let drawing = new AbortController();
let place = null;

const focusOn = (view) => byId(view).querySelector("h1").focus({ preventScroll: true });

/** A new query or view starts at the top, for the eye and for the keyboard. */
function arrive(view, { id, upload }) {
  for (const name of ["browse", "search"]) byId(name).hidden = name !== view;
  const next = JSON.stringify([id, upload]);
  if (place !== null && place !== next) {
    focusOn(view);
    if (view === "search") scrollTo(0, 0);
  }
  place = next;
}

async function draw() {
  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const state = current();
  const hadFocus = document.activeElement !== document.body;
  const view = state.id !== null || state.upload ? "search" : "browse";
  for (const id of ["region", "sql"]) byId(id).close();
  if (state.open === null) byId("compare").close();
  for (const home of document.querySelectorAll("[data-home]")) home.href = link({ ...DEFAULTS, show: state.show });
  showLoading(true);
  arrive(view, state);
  try {
    const collection = await api.collection(signal);
    byId("collection").textContent = `${collection.name} · ${words.count(collection.images, "image")}`;
    await (view === "search" ? showSearch : showBrowse)(collection, state, signal);
  } catch (error) {
    if (!signal.aborted) showError(error, draw);
  }
  if (signal.aborted) return;
  showLoading(false);
  // The control that had the focus may be gone.
  if (hadFocus && document.activeElement === document.body) focusOn(view);
}

for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();
acceptPictures();
addEventListener("popstate", draw);
draw();
