// Figures that zoom and pan together, by wheel, drag, pinch, keys and a slider.

import { setAttributes } from "./dom.js";
import { clamp, pointIn } from "./figure.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function zoomTogether(figures, slider) {
  const sizes = figures.map(({ viewBox }) => [viewBox.baseVal.width, viewBox.baseVal.height]);
  let [scale, x, y] = [1, 0.5, 0.5]; // the centre is a share of the width and height

  function look(toScale, toX = x, toY = y) {
    scale = clamp(toScale, 1, Number(slider.max));
    const half = 0.5 / scale;
    [x, y] = [clamp(toX, half, 1 - half), clamp(toY, half, 1 - half)];
    slider.value = scale;
    figures.forEach((node, place) => {
      const [width, height] = sizes[place];
      setAttributes(node, { viewBox: [(x - half) * width, (y - half) * height, width / scale, height / scale].join(" ") });
    });
  }

  figures.forEach((node, place) => {
    const [width, height] = sizes[place];
    const fingers = new Map();
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;

    function zoomAt(event, factor) {
      const point = pointIn(node, event);
      const [atX, atY] = [point.x / width, point.y / height];
      const shrink = scale / clamp(scale * factor, 1, Number(slider.max));
      look(scale * factor, atX + (x - atX) * shrink, atY + (y - atY) * shrink);
    }

    node.tabIndex = 0;
    node.onwheel = (event) => {
      event.preventDefault();
      zoomAt(event, Math.exp(-event.deltaY / 400));
    };
    node.ondblclick = (event) => zoomAt(event, scale > 1 ? 1 / scale : 3);
    node.onpointerdown = (event) => {
      node.setPointerCapture(event.pointerId);
      fingers.set(event.pointerId, event);
    };
    node.onpointerup = node.onpointercancel = (event) => fingers.delete(event.pointerId);
    node.onpointermove = (event) => {
      const before = fingers.get(event.pointerId);
      if (!before) return;
      fingers.set(event.pointerId, event);
      const other = [...fingers.values()].find((finger) => finger !== event);
      if (other) return zoomAt(other, apart(event, other) / apart(before, other));
      const [from, to] = [pointIn(node, before), pointIn(node, event)];
      look(scale, x + (from.x - to.x) / width, y + (from.y - to.y) / height);
    };
    node.onkeydown = (event) => {
      if (scale === 1 || !(event.key in ARROWS)) return;
      event.preventDefault();
      const [right, down] = ARROWS[event.key];
      look(scale, x + (0.1 * right) / scale, y + (0.1 * down) / scale);
    };
  });
  slider.oninput = () => look(slider.valueAsNumber);
  look(1);
}
