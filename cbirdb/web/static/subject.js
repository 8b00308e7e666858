// A picture to show or search by, the same whether it is stored or uploaded.

import * as api from "./api.js";
import { loadImage } from "./dom.js";
import { uploads } from "./intake.js";

/** Width and height are the full size, in which boxes are measured. */
export async function storedSubject(id, signal) {
  const record = await api.record(id, signal);
  const [picture, outline] = await Promise.all([
    loadImage(api.imageUrl(id, "picture")),
    record.has_outline ? loadImage(api.imageUrl(id, "outline")) : null,
  ]);
  signal.throwIfAborted();
  const [width, height] = [record.width ?? picture.width, record.height ?? picture.height];
  return { name: record.name, picture: picture.src, width, height, outline, record, fileGone: !record.width };
}

export async function uploadedSubject(key, limit, signal) {
  const file = uploads.get(key);
  if (!file) {
    throw new Error("That picture is gone: it was kept only in the memory of its tab. Drop or choose it again.");
  }
  if (file.size > limit) {
    throw new Error(`This file is over the limit of ${Math.round(limit / 2 ** 20)} MB: save a smaller copy.`);
  }
  const { picture, width, height, outline } = await api.preview(file, signal);
  const subject = { name: file.name, picture, width, height, outline: outline && (await loadImage(outline)), file };
  signal.throwIfAborted();
  return subject;
}
