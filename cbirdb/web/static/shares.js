// The bar of each diagnosis's calibrated share.

import { dot, labelColor } from "./cards.js";
import { el } from "./dom.js";
import * as words from "./words.js";

export function sharesPanel(collection, shares, state) {
  if (!shares) {
    const advice = "This search has no calibrated shares. They come with the metrics that cbirdb train makes.";
    return collection.labels.length && !state.slides && el("p.quiet.small", {}, advice);
  }
  const part = ({ label, share }) =>
    el("span", { title: `${label} ${words.percent(share)}`, style: { flexGrow: 100 * share, background: labelColor(collection, label) } });
  const key = ({ label, share, plausible }) =>
    el(plausible ? "li.plausible" : "li", {}, dot(collection, label), `${label} `, el("b", {}, words.percent(share)));
  const narrowed = state.filters.length || state.more.length || state.less.length;
  return el(
    "section.panel.shares",
    {},
    el("h2", {}, "Share of each diagnosis"),
    el("div.bar", { ariaHidden: "true" }, shares.map(part)),
    el("ul.legend", {}, shares.map(key)),
    el(
      "p.quiet.small",
      {},
      "Calibrated on this collection: it holds for pictures taken the same way, and cannot name a diagnosis that the collection lacks.",
      narrowed && " Filters and marks do not change it.",
    ),
  );
}
