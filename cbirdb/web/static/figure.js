// A picture with lines over it, as an SVG whose units are the picture's full-size pixels.

import { setAttributes, svg } from "./dom.js";
import { tracedOutline } from "./mask.js";

export function figure({ name, picture, width, height }) {
  const node = svg("svg", { class: "figure", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name });
  node.append(svg("image", { href: picture, width, height, preserveAspectRatio: "none" }));
  return node;
}

/** Add a bright line on a dark one, which shows on any tissue. Returns the function that sets its path. */
export function addLine(node, kind) {
  const paths = [svg("path", { class: `${kind} under` }), svg("path", { class: `${kind} over` })];
  node.append(...paths);
  return (d) => paths.forEach((path) => setAttributes(path, { d }));
}

export const boxPath = ([left, top, width, height]) => `M${left} ${top}h${width}v${height}h${-width}z`;

/** The subject with the region that a search describes: its box, or else its outline. */
export function regionFigure(subject, { box, strokes } = {}) {
  const node = figure(subject);
  if (box) addLine(node, "box")(boxPath(box));
  else if (subject.outline) addLine(node, "outline")(tracedOutline(subject, strokes));
  return node;
}

export const pointIn = (node, event) =>
  new DOMPoint(event.clientX, event.clientY).matrixTransform(node.getScreenCTM().inverse());

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
