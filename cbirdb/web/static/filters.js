// One filter for each column of the metadata: values for a category, a range for numbers and dates.

import { el } from "./dom.js";
import * as words from "./words.js";

function categoryInputs({ values }) {
  const boxes = values.map(() => el("input", { type: "checkbox" }));
  const choice = ({ value, count }, place) =>
    el("label", {}, boxes[place], el("span", {}, words.value(value)), el("span.quiet.apart", {}, count.toLocaleString("en")));
  return {
    node: el("div.choices", {}, values.map(choice)),
    read() {
      const chosen = values.filter((_, place) => boxes[place].checked).map(({ value }) => value);
      return chosen.length ? { values: chosen } : null;
    },
    write: (filter) => boxes.forEach((box, place) => (box.checked = !!filter?.values?.includes(values[place].value))),
  };
}

function rangeInputs(column) {
  const input = (end, word) =>
    el("input", { type: column.kind, step: "any", placeholder: column[end] ?? "", ariaLabel: `${column.name} ${word}` });
  const ends = Object.entries({ min: input("min", "from"), max: input("max", "to") });
  return {
    node: el("div.range", {}, ends[0][1], "to", ends[1][1]),
    read() {
      const given = ends.filter(([, field]) => field.value);
      const typed = ([end, { value }]) => [end, column.kind === "number" ? Number(value) : value];
      return given.length ? Object.fromEntries(given.map(typed)) : null;
    },
    write(filter) {
      for (const [end, field] of ends) {
        const value = String(filter?.[end] ?? "");
        if (field.value !== value) field.value = value; // setting it would interrupt a date being typed
      }
    },
  };
}

export function describeFilter({ values, min, max }) {
  if (values) return values.map(words.value).join(", ");
  if (min === undefined) return `up to ${max}`;
  return max === undefined ? `from ${min}` : `${min} to ${max}`;
}

/** {nodes, read(), write(filters)}, with filters as the API takes them. */
export function filterControls(columns) {
  const controls = columns
    .filter(({ kind }) => kind !== "text")
    .map((column) => ({ column: column.name, ...(column.kind === "category" ? categoryInputs : rangeInputs)(column) }));
  const nodes = controls.map(({ column, node }) => el("details.filter", {}, el("summary", {}, words.heading(column)), node));
  return {
    nodes,
    read: () => controls.filter(({ read }) => read()).map(({ column, read }) => ({ column, ...read() })),
    write(filters) {
      controls.forEach(({ column, write }, place) => {
        const filter = filters.find((each) => each.column === column);
        write(filter);
        nodes[place].classList.toggle("active", !!filter);
      });
    },
  };
}
