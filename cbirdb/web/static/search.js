// From the state in the address to a search on the screen. Only what has changed is asked for again.

import * as api from "./api.js";
import { showComparison } from "./compare.js";
import { byId, fill } from "./dom.js";
import { resetMarks } from "./marks.js";
import { maskFile } from "./mask.js";
import { showOptions } from "./options.js";
import { showQuery } from "./query.js";
import { listed, showResults } from "./results.js";
import { storedSubject, uploadedSubject } from "./subject.js";

let query = null;
let search = null;
let drawn = null;

function isGrouped({ metrics, default_metric }, { grouped, slides, metric }) {
  return grouped && !slides && metrics.some(({ name, calibrated }) => calibrated && name === (metric || default_metric));
}

const optionsOf = (state, grouped) => ({
  cbir_id: state.id ?? undefined,
  k: grouped ? Math.ceil(state.k / 3) : state.k, // for each diagnosis, so that several fit on the screen
  metric: state.metric || undefined,
  filters: state.filters,
  same_case: state.same_case,
  per_case: state.one_each ? 1 : undefined,
  box: state.box ?? undefined,
  more_like: state.more,
  less_like: state.less,
  slides: state.slides,
  by_diagnosis: grouped,
});

const clear = (...ids) => ids.forEach((id) => fill(byId(id)));

async function loadQuery(collection, { id, upload }, signal) {
  const key = JSON.stringify([collection.version, id, upload]);
  if (query?.key === key) return;
  query = search = drawn = null;
  clear("query", "summary", "results");
  byId("marks").hidden = true;
  const loading = id === null ? uploadedSubject(upload, collection.max_upload_bytes, signal) : storedSubject(id, signal);
  query = { key, subject: await loading };
}

async function loadAnswer(collection, state, signal) {
  const options = optionsOf(state, isGrouped(collection, state));
  const key = JSON.stringify([options, state.strokes]);
  if (search?.key === key) return;
  search = drawn = null;
  resetMarks(state);
  const { subject } = query;
  const asked = { options, image: subject.file, mask: state.strokes.length && (await maskFile(subject, state.strokes)) };
  try {
    search = { key, asked, answer: await api.search(asked, signal) };
  } catch (error) {
    if (!signal.aborted) clear("summary", "results"); // or they would pass for this search's
    throw error;
  }
}

export async function showSearch(collection, state, signal) {
  showOptions(collection, state);
  await loadQuery(collection, state, signal);
  // Opening or closing a comparison leaves the grid alone, and so the focus where it was.
  const view = JSON.stringify({ ...state, open: null });
  if (drawn !== view) {
    showQuery(collection, query.subject, state);
    await loadAnswer(collection, state, signal);
    showResults(collection, search, state);
    drawn = view;
  }
  await showComparison(collection, query.subject, listed(search.answer), state, signal);
}
