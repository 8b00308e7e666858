// A search's answer: warnings, shares, and the grid of cases.

import { go } from "./address.js";
import * as api from "./api.js";
import { cardFace, dot, emptyState, shownColumns } from "./cards.js";
import { byId, el, fill } from "./dom.js";
import { describeFilter } from "./filters.js";
import { markButtons, refine } from "./marks.js";
import { sharesPanel } from "./shares.js";
import { announce, showError } from "./status.js";
import * as words from "./words.js";

const SEEN = "Training saw this picture and its diagnosis, so the results lean to that diagnosis, right or wrong.";
const DOUBTFUL = "The lesion’s outline is doubtful. Check it, and correct it if it is wrong.";

const groups = (answer) => answer.shares?.filter(({ plausible, cases }) => plausible && cases) ?? [];

/** The results in the order in which the page shows them. */
export const listed = (answer) => (groups(answer).length ? groups(answer).flatMap(({ cases }) => cases) : answer.results);

async function download(asked) {
  const href = URL.createObjectURL(await api.csv(asked));
  el("a", { href, download: "similar-cases.csv" }).click();
  URL.revokeObjectURL(href);
}

function toolbar({ asked, answer }, state) {
  const view = (grouped, text) =>
    el("button", { id: `grouped-${grouped}`, ariaPressed: String(grouped === state.grouped), onclick: () => refine({ grouped }) }, text);
  const showSql = () => {
    byId("statement").textContent = answer.sql;
    byId("sql").showModal();
  };
  return el(
    "div.tools.toolbar",
    {},
    answer.shares ? el("span.switch", {}, view(false, "Nearest first"), view(true, "By diagnosis")) : el("h2", {}, "Nearest first"),
    el("span.quiet.small", {}, "A smaller distance is more alike"),
    el("button.plain.apart", { id: "csv", onclick: () => download(asked).catch(showError) }, "Download CSV"),
    el("button.plain", { id: "show-sql", onclick: showSql }, "Show the SQL"),
  );
}

function filterChips({ filters }) {
  const chip = (filter) =>
    el(
      "button.chip",
      { title: "Remove this filter", onclick: () => refine({ filters: filters.filter((each) => each !== filter) }) },
      el("span.quiet", {}, words.heading(filter.column)),
      `${describeFilter(filter)} ×`,
    );
  return filters.length && el("div.chips", {}, filters.map(chip));
}

export function showResults(collection, search, state) {
  const { answer } = search;
  const columns = shownColumns(collection, state);
  const card = (image) =>
    el(
      "li.card",
      {},
      el("button.face", { id: `result-${image.cbir_id}`, onclick: () => go({ open: image.cbir_id }) }, cardFace(collection, image, columns)),
      el("div.marking", {}, markButtons(image.cbir_id)),
    );
  const grid = (images) => el("ol.grid", {}, images.map(card));
  const group = ({ label, share, cases }) =>
    el(
      "section.group",
      {},
      el("h2.caption", {}, dot(collection, label), el("strong", {}, label), el("span.quiet", {}, words.percent(share))),
      cases.length ? grid(cases) : el("p.quiet", {}, "No case of it passes the filters."),
    );
  fill(
    byId("summary"),
    answer.seen_in_training && el("p.note", {}, SEEN),
    answer.doubtful && !state.strokes.length && el("p.note", {}, DOUBTFUL),
    sharesPanel(collection, answer.shares, state),
    toolbar(search, state),
    filterChips(state),
  );
  const { length } = listed(answer);
  if (!length) fill(byId("results"), emptyState("No case fits", "Remove a filter, or allow the same patient."));
  else fill(byId("results"), groups(answer).length ? groups(answer).map(group) : grid(answer.results));
  announce(words.count(length, "similar case"));
}
