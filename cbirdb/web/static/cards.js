// A stored image in a grid, and the colour of its diagnosis.

import { imageUrl } from "./api.js";
import { el } from "./dom.js";
import * as words from "./words.js";

// No green for "safe" or red for "danger" comes first: a colour only tells labels apart.
const COLORS = ["#4477aa", "#dd9933", "#8866bb", "#33a0a0", "#cc6688", "#88773a", "#66bbee", "#884455", "#99aa44", "#334466"];
const CLINICAL = /(^|_)(age|sex|gender|site|region|locali[sz]ation|location)($|_)/i;

export function labelColor(collection, label) {
  const place = collection.labels.findIndex((each) => each.label === label);
  return place < 0 ? "#b5bdc2" : COLORS[place % COLORS.length];
}

export const dot = (collection, label) => el("span.dot", { style: { background: labelColor(collection, label) } });

/** The columns under each picture: those chosen, or else a few that a clinician would look for. */
export function shownColumns(collection, state) {
  const names = collection.columns.map(({ name }) => name);
  if (state.show) return names.filter((name) => state.show.includes(name));
  return names.filter((name) => name !== collection.label_column && CLINICAL.test(name)).slice(0, 3);
}

export function facts(image, columns) {
  const known = columns.filter((name) => (image.metadata[name] ?? null) !== null);
  const fact = (name) =>
    el("span", {}, el("span.quiet", {}, `${words.heading(name)} `), words.value(image.metadata[name]));
  return el("span.facts", {}, known.map(fact));
}

/** What goes inside a card's link or button. */
export function cardFace(collection, image, columns) {
  const ranked = "rank" in image;
  return [
    el("img", { src: imageUrl(image.cbir_id, "thumbnail"), alt: image.name, title: image.name, loading: "lazy", draggable: false }),
    ranked && el("span.rank", {}, String(image.rank)),
    el(
      "span.caption",
      {},
      dot(collection, image.labels[0]),
      el("strong", { title: words.diagnosis(image) }, words.diagnosis(image)),
      ranked && el("span.distance", { title: "Distance: smaller is more alike" }, words.distance(image.distance)),
    ),
    facts(image, columns),
  ];
}

export const emptyState = (title, ...advice) => el("div.empty", {}, el("h2", {}, title), advice);
