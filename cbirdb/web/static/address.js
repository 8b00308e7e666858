// The page's state lives in the address's fragment, which a browser does not send to the server.

export const DEFAULTS = {
  label: "",
  page: 1,
  id: null,
  upload: "",
  box: null,
  strokes: [],
  more: [],
  less: [],
  filters: [],
  metric: "",
  k: 12,
  same_case: false,
  one_each: false,
  slides: false,
  grouped: false,
  show: null,
  open: null,
};

/** Spread into a change of query: what belongs to one picture only. */
export const NO_QUERY = { id: null, upload: "", box: null, strokes: [], more: [], less: [], open: null };

const isText = (name) => typeof DEFAULTS[name] === "string";
const written = (name, value) => (isText(name) ? value : JSON.stringify(value));
const kind = (value) => (Array.isArray(value) ? "list" : typeof value);
const KINDS = { id: "number", open: "number", box: "list", show: "list" };

function parsed(name, text) {
  if (text === null) return DEFAULTS[name];
  try {
    const value = isText(name) ? text : JSON.parse(text);
    if (Array.isArray(value) && value.includes(null)) return DEFAULTS[name];
    return kind(value) === (KINDS[name] ?? kind(DEFAULTS[name])) ? value : DEFAULTS[name];
  } catch {
    return DEFAULTS[name];
  }
}

export function current() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.keys(DEFAULTS).map((name) => [name, parsed(name, fields.get(name))]));
}

export function link(changes) {
  const fields = Object.entries({ ...current(), ...changes })
    .map(([name, value]) => [name, written(name, value)])
    .filter(([name, text]) => text !== written(name, DEFAULTS[name]));
  return `#${new URLSearchParams(fields)}`;
}

/** Change the state. The page is drawn from `popstate` alone, as it is after Back or a link. */
export function go(changes, { replace = false } = {}) {
  if (replace || link(changes) === link({})) history.replaceState(history.state, "", link(changes));
  else history.pushState({ from: location.hash }, "", link(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Like `go`, but a return to the previous address is a step back, not one more entry. */
export function goBackTo(changes) {
  if (history.state?.from === link(changes)) history.back();
  else go(changes, { replace: true });
}
