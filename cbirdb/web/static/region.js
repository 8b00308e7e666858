// The dialog in which the query's outline is corrected, or a box is drawn on it.

import { byId, fill } from "./dom.js";
import { addLine, boxPath, clamp, figure, pointIn } from "./figure.js";
import { refine } from "./marks.js";
import { STROKE_UNITS, tracedOutline } from "./mask.js";

const LEAST_STEP = 12; // between a stroke's points, in its units

function open(subject, tool, title, hint, chosen) {
  const node = figure(subject);
  byId("region-title").textContent = title;
  byId("region-hint").textContent = hint;
  byId("outline-tools").hidden = tool !== "outline";
  byId("box-tools").hidden = byId("box-tools").disabled = tool !== "box";
  byId("region-form").onsubmit = (event) => {
    event.preventDefault();
    byId("region").close();
    refine(chosen());
  };
  fill(byId("region-picture"), node);
  byId("region").showModal();
  return node;
}

/** Calls `moved` and at last `ended` with the drag's points so far, kept inside the picture. */
function onDrag(node, { width, height }, moved, ended = moved) {
  let points = null;
  const at = (event) => {
    const { x, y } = pointIn(node, event);
    return [clamp(x, 0, width), clamp(y, 0, height)];
  };
  node.onpointerdown = (event) => {
    if (!event.isPrimary || event.button) return;
    node.setPointerCapture(event.pointerId);
    points = [at(event)];
  };
  node.onpointermove = (event) => {
    if (!points || !event.isPrimary) return;
    points.push(at(event));
    moved(points);
  };
  node.onpointerup = node.onpointercancel = (event) => {
    if (!points || !event.isPrimary) return;
    ended(points);
    points = null;
  };
}

function thinned(points, { width, height }) {
  const kept = [];
  for (const [x, y] of points) {
    const point = [Math.round((x / width) * STROKE_UNITS), Math.round((y / height) * STROKE_UNITS)];
    const last = kept.at(-1);
    if (!last || Math.hypot(point[0] - last[0], point[1] - last[1]) >= LEAST_STEP) kept.push(point);
  }
  return kept;
}

export function correctOutline(subject, state) {
  const strokes = [...state.strokes];
  const hint = "Trace a loop with the mouse, a finger or a pen. It closes when you let go.";
  const node = open(subject, "outline", "Correct the outline", hint, () => ({ strokes, box: null }));
  const [setOutline, setTrail] = [addLine(node, "outline"), addLine(node, "box")];

  function redraw() {
    const path = tracedOutline(subject, strokes);
    setOutline(path);
    setTrail("");
    byId("region-undo").disabled = !strokes.length;
    byId("region-search").disabled = !path;
  }

  function finish(points) {
    const loop = thinned(points, subject);
    if (loop.length > 2) strokes.push([byId("region-form").elements.stroke.value, ...loop.flat()]);
    redraw();
  }

  onDrag(node, subject, (points) => setTrail(`M${points.join(" ")}`), finish);
  byId("region-undo").onclick = () => {
    strokes.pop();
    redraw();
  };
  redraw();
}

export function drawBox(subject, state) {
  const { width, height } = subject;
  const fields = [...byId("box-tools").elements];
  const box = () => fields.map((field) => Number(field.value));
  const hint = "Drag over the part that matters, or type its place in pixels.";
  const node = open(subject, "box", "Search by a part", hint, () => ({ box: box(), strokes: [] }));
  const setBox = addLine(node, "box");

  function redraw() {
    const [left, top] = box();
    [width - 1, height - 1, width - left, height - top].forEach((most, place) => (fields[place].max = most));
    setBox(boxPath(box()));
  }

  function set(sides) {
    fields.forEach((field, place) => (field.value = Math.floor(sides[place])));
    redraw();
  }

  onDrag(node, subject, (points) => {
    const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
    if (x0 !== x1 && y0 !== y1) set([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
  });
  byId("box-tools").oninput = redraw;
  byId("region-search").disabled = false;
  set(state.box ?? [width / 4, height / 4, width / 2, height / 2]);
}
