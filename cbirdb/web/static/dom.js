// Making elements. A string becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

/** el("a.button", {href}, "Next"). Children that are false, null or empty are left out. */
export function el(selector, { style, ...properties } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  Object.assign(node.style, style);
  node.append(...present(children));
  return node;
}

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export const svg = (tag, attributes = {}) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/** Replace a node's children. The focus passes to the new element with the same id. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...present(children));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

export async function loadImage(src) {
  const image = el("img", { src });
  await image.decode().catch(() => {
    throw new Error("A picture could not be loaded.");
  });
  return image;
}
