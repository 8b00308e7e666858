// "More like this" and "less like this". Marks gather here until the next search puts them in the address.

import { current, go } from "./address.js";
import { imageUrl } from "./api.js";
import { byId, el, fill } from "./dom.js";

const WORDS = { more: "More like this", less: "Less like this" };
let marks = new Map();

const marked = (kind) => [...marks.keys()].filter((id) => marks.get(id) === kind).sort((a, b) => a - b);

/** Search again with these changes, and with the marks so far. */
export const refine = (changes) => go({ more: marked("more"), less: marked("less"), open: null, ...changes });

export function resetMarks({ more, less }) {
  marks = new Map([...more.map((id) => [id, "more"]), ...less.map((id) => [id, "less"])]);
  showMarks();
}

function clearMarks() {
  resetMarks({ more: [], less: [] });
  refine();
}

function toggle(id, kind) {
  if (marks.get(id) === kind) marks.delete(id);
  else marks.set(id, kind);
  showMarks();
}

export function markButtons(id) {
  return Object.entries(WORDS).map(([kind, words]) => {
    const properties = { ariaPressed: String(marks.get(id) === kind), onclick: () => toggle(id, kind) };
    const button = el("button.mark", properties, words);
    Object.assign(button.dataset, { id, kind });
    return button;
  });
}

function strip(kind) {
  const thumbnail = (id) =>
    el(
      "button.marked",
      { title: "Remove this mark", onclick: () => toggle(id, kind) },
      el("img", { src: imageUrl(id, "thumbnail"), alt: `Remove the mark “${WORDS[kind]}”` }),
    );
  const ids = marked(kind);
  return ids.length && el("span.tools", {}, kind === "more" ? "More like" : "Less like", ids.map(thumbnail));
}

function showMarks() {
  for (const button of document.querySelectorAll(".mark")) {
    button.ariaPressed = String(marks.get(Number(button.dataset.id)) === button.dataset.kind);
  }
  const state = current();
  const changed = Object.keys(WORDS).some((kind) => String(marked(kind)) !== String(state[kind]));
  byId("marks").hidden = !marks.size && !changed;
  fill(
    byId("marks"),
    Object.keys(WORDS).map(strip),
    el("button.apart", { id: "clear-marks", onclick: clearMarks }, "Clear marks"),
    el("button.primary", { id: "search-again", disabled: !changed, onclick: () => refine() }, "Search again"),
  );
}
