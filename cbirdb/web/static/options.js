// The form beside the results. It is built once for a collection, so that a search never disturbs typing.

import { current, go } from "./address.js";
import { shownColumns } from "./cards.js";
import { byId, el, fill } from "./dom.js";
import { filterControls } from "./filters.js";
import { refine } from "./marks.js";
import * as words from "./words.js";

let built = null;

function build(collection) {
  const { columns, metrics, default_metric, case_column, has_cases, has_slides } = collection;
  const filters = filterControls(columns);
  const k = el("input", { type: "number", min: 1, max: 200, required: true });
  const named = ({ name }) => new Option(name, name);
  const metric = el("select", {}, new Option(`Default (${default_metric})`, ""), metrics.map(named));
  const checkbox = () => el("input", { type: "checkbox" });
  const [others, oneEach, slides] = [checkbox(), checkbox(), checkbox()];
  const shown = columns.map(checkbox);
  const byCase = case_column && el("span.quiet.apart", {}, `by ${words.heading(case_column)}`);
  const choice = ({ name }, place) => el("label", {}, shown[place], words.heading(name));
  const choices = el("div.choices", {}, columns.map(choice));

  const form = byId("options");
  fill(
    form,
    el(
      "section",
      {},
      el("h2", {}, "Search"),
      has_cases && el("label", {}, others, "Other patients only", byCase),
      has_cases && el("label", {}, oneEach, "One picture of each case"),
      has_slides && el("label", {}, slides, "Rank whole slides"),
      el("label.field", {}, "Results", k),
      el("label.field", {}, "Metric", metric),
      columns.length && el("details", {}, el("summary", {}, "Shown under each picture"), choices),
    ),
    filters.nodes.length && el("section", {}, el("h2", {}, "Filters"), filters.nodes),
  );
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = ({ target }) => {
    if (target.type === "date" && target.value.startsWith("0")) return; // the year is half typed
    if (shown.includes(target)) {
      go({ show: columns.filter((_, place) => shown[place].checked).map(({ name }) => name) }, { replace: true });
    } else if (form.reportValidity()) {
      const cases = { same_case: !others.checked, one_each: oneEach.checked, slides: slides.checked };
      refine({ filters: filters.read(), k: k.valueAsNumber, metric: metric.value, ...cases });
      showOptions(collection, current());
    }
  };

  return (state) => {
    filters.write(state.filters);
    [k.value, metric.value] = [state.k, state.metric];
    [others.checked, oneEach.checked, slides.checked] = [!state.same_case, state.one_each, state.slides];
    others.disabled = state.id === null; // an upload belongs to no stored case
    const names = shownColumns(collection, state);
    columns.forEach(({ name }, place) => (shown[place].checked = names.includes(name)));
  };
}

export function showOptions(collection, state) {
  if (built?.version !== collection.version) built = { version: collection.version, write: build(collection) };
  // Once for each address: by the time a search returns, the next field may be half typed.
  if (built.address !== location.hash) built.write(state);
  built.address = location.hash;
}
