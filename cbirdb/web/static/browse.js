// The collection by label, a page at a time.

import { NO_QUERY, link } from "./address.js";
import * as api from "./api.js";
import { cardFace, dot, emptyState, shownColumns } from "./cards.js";
import { byId, el, fill } from "./dom.js";
import { announce } from "./status.js";
import * as words from "./words.js";

export async function showBrowse(collection, state, signal) {
  const chips = [{ label: "", count: collection.images }, ...collection.labels].map(({ label, count }, place) =>
    el(
      "a.chip",
      { id: `label-${place}`, href: link({ label, page: 1 }), ariaCurrent: String(label === state.label) },
      label && dot(collection, label),
      label || "All",
      el("span.quiet", {}, count.toLocaleString("en")),
    ),
  );
  fill(byId("labels"), collection.labels.length && chips);

  const choice = { page: state.page, ...(state.label && { label: state.label }) };
  const { images, total, page, pages } = await api.images(choice, signal);
  const columns = shownColumns(collection, state);
  const card = (image) =>
    el("li.card", {}, el("a.face", { href: link({ ...NO_QUERY, id: image.cbir_id }) }, cardFace(collection, image, columns)));
  const advice = collection.images ? "Choose another diagnosis or page." : "Add some with cbirdb ingest.";
  fill(byId("stored"), images.length ? el("ul.grid", {}, images.map(card)) : emptyState("No images here", advice));

  const turn = (text, to) =>
    to >= 1 && to <= pages
      ? el("a.button", { id: `page-${text}`, href: link({ page: to }), onclick: () => scrollTo(0, 0) }, text)
      : el("button", { disabled: true }, text);
  fill(byId("pager"), pages > 1 && [turn("Previous", page - 1), `Page ${page} of ${pages}`, turn("Next", page + 1)]);
  announce(words.count(total, "image"));
}
