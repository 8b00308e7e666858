// A lesion's mask: corrected by strokes, and traced as a line.

import { el } from "./dom.js";

/** A stroke is [action, x, y, x, y, ...], in thousandths of the picture, short enough for the address. */
export const STROKE_UNITS = 1000;
const MASK_SIDE = 1024;
const TRACE_SIDE = 128;

function blackCanvas({ width, height }, side) {
  const scale = side / Math.max(width, height);
  const canvas = el("canvas", { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.imageSmoothingQuality = "high";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  return [canvas, pen];
}

/** The subject's outline after these strokes: white is lesion. */
export function drawMask(subject, strokes) {
  const [canvas, pen] = blackCanvas(subject, MASK_SIDE);
  pen.scale(canvas.width / STROKE_UNITS, canvas.height / STROKE_UNITS);
  if (subject.outline) pen.drawImage(subject.outline, 0, 0, STROKE_UNITS, STROKE_UNITS);
  for (const [action, ...points] of strokes) {
    pen.fillStyle = "black";
    if (action === "new") pen.fillRect(0, 0, STROKE_UNITS, STROKE_UNITS);
    if (action !== "cut") pen.fillStyle = "white";
    pen.beginPath();
    for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
    pen.fill();
  }
  return canvas;
}

export const maskFile = (subject, strokes) => new Promise((done) => drawMask(subject, strokes).toBlob(done));

/** The mask's edge as an SVG path in the subject's pixels, by marching squares. */
export function tracedOutline(subject, strokes = []) {
  const [{ width, height }, pen] = blackCanvas(subject, TRACE_SIDE);
  pen.drawImage(drawMask(subject, strokes), 0, 0, width, height);
  const { data } = pen.getImageData(0, 0, width, height);
  const level = (x, y) => (x < 0 || y < 0 || x >= width || y >= height ? 0 : data[4 * (y * width + x)]) - 127.5;
  const place = (x, y) => `${((x + 0.5) / width) * subject.width} ${((y + 0.5) / height) * subject.height}`;
  let path = "";
  for (let y = -1; y < height; y++) {
    for (let x = -1; x < width; x++) {
      const corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
      let crossings = 0;
      corners.forEach(([fromX, fromY], side) => {
        const [toX, toY] = corners[(side + 1) % 4];
        const [from, to] = [level(fromX, fromY), level(toX, toY)];
        if (from * to > 0) return;
        const part = from / (from - to);
        path += (crossings++ % 2 ? "L" : "M") + place(fromX + part * (toX - fromX), fromY + part * (toY - fromY));
      });
    }
  }
  return path;
}
