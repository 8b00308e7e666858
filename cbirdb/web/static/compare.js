// One result beside the query: both pictures, why it matched, its record and its place on a slide.

import { NO_QUERY, current, go, goBackTo, link } from "./address.js";
import { imageUrl } from "./api.js";
import { dot } from "./cards.js";
import { byId, el, fill } from "./dom.js";
import { addLine, boxPath, figure, regionFigure } from "./figure.js";
import { markButtons } from "./marks.js";
import { storedSubject } from "./subject.js";
import * as words from "./words.js";
import { zoomTogether } from "./zoom.js";

const dialog = byId("compare");

function whySection(result) {
  const parts = words.respects(result.why);
  const row = ([respect, share]) =>
    el("li", {}, el("span", {}, respect), el("span.meter", {}, el("span", { style: { width: `${100 * share}%` } })), `${Math.round(100 * share)}%`);
  const compared = result.distance > 0 && parts.length > 0;
  return el(
    "section",
    { id: "why" },
    el("h3", {}, "Why it matched"),
    el("p", {}, `Its distance from the query is ${words.distance(result.distance)}; an exact copy would be at 0.`),
    compared && [
      el("p", {}, "The two were compared in these respects, and what difference remains lies in:"),
      el("ul", {}, parts.map(row)),
      el("p.quiet.small", {}, "The shorter a bar, the less that respect sets them apart."),
    ],
  );
}

function recordSection(query, result) {
  const records = query ? [query, result] : [result];
  const row = (name) =>
    el("tr", {}, el("th", { scope: "row" }, words.heading(name)), records.map(({ metadata }) => el("td", {}, words.value(metadata[name]))));
  const names = Object.keys(result.metadata);
  const head = query && el("tr", {}, el("td"), ["Query", "This case"].map((text) => el("th", { scope: "col" }, text)));
  const table = names.length ? el("table", {}, head, names.map(row)) : el("p.quiet", {}, "Nothing is recorded for it.");
  return el("section", { id: "record" }, el("h3", {}, "Record"), table);
}

function slidePane({ cbir_id, name, tile }) {
  const { x, y, width, height, slide_width, slide_height } = tile;
  const node = figure({ name, picture: imageUrl(cbir_id, "slide"), width: slide_width, height: slide_height });
  addLine(node, "box")(boxPath([x, y, width, height]));
  // On a whole slide the tile is a speck, so lines lead to it from the edges.
  const [across, down] = [x + width / 2, y + height / 2];
  addLine(node, "guide")(`M0 ${down}H${x}M${x + width} ${down}H${slide_width}M${across} 0V${y}M${across} ${y + height}V${slide_height}`);
  return el("figure", { id: "slide" }, node, el("figcaption.caption", {}, "This case on its slide"));
}

export async function showComparison(collection, query, results, state, signal) {
  const place = results.findIndex(({ cbir_id }) => cbir_id === state.open);
  if (place < 0) return dialog.close();
  const result = results[place];
  const subject = await storedSubject(result.cbir_id, signal);

  const figures = [regionFigure(query, state), regionFigure(subject)];
  const pane = (node, role, { name, record }) => {
    const label = record && [dot(collection, record.labels[0]), el("strong", {}, words.diagnosis(record))];
    return el("figure", {}, node, el("figcaption.caption", {}, role, label, el("span.name.quiet.apart", {}, name)));
  };
  byId("compare-title").textContent = `Similar case ${place + 1} of ${results.length}`;
  const { record } = subject;
  const panes = [pane(figures[0], "Query", query), pane(figures[1], "This case", subject)];
  // A tile that was imported as a vector has no slide to show.
  fill(byId("compare-pair"), panes, record.tile?.slide_width && slidePane(record));
  zoomTogether(figures, byId("zoom"));
  byId("outlines-choice").hidden = !subject.outline;
  const searchByIt = el("a.button", { href: link({ ...NO_QUERY, id: result.cbir_id }) }, "Search by this case");
  fill(byId("compare-actions"), markButtons(result.cbir_id), searchByIt);
  fill(byId("compare-facts"), whySection(result), recordSection(query.record, record));

  for (const [id, step] of [["compare-previous", -1], ["compare-next", 1]]) {
    const open = results.at((place + step) % results.length).cbir_id;
    byId(id).onclick = () => go({ open }, { replace: true });
  }
  if (!dialog.open) dialog.showModal();
  else if (!dialog.contains(document.activeElement)) byId("compare-next").focus();
}

dialog.onclose = () => {
  if (current().open !== null && !dialog.open) goBackTo({ open: null });
};
dialog.onkeydown = (event) => {
  const id = { ArrowLeft: "compare-previous", ArrowRight: "compare-next" }[event.key];
  if (id && !event.defaultPrevented && !event.altKey && event.target !== byId("zoom")) byId(id).click();
};
