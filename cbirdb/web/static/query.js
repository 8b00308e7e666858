// The picture that is searched by, with the region that counts.

import { dot, facts, shownColumns } from "./cards.js";
import { byId, el, fill } from "./dom.js";
import { regionFigure } from "./figure.js";
import { refine } from "./marks.js";
import { correctOutline, drawBox } from "./region.js";
import * as words from "./words.js";

export function showQuery(collection, subject, state) {
  const { record, fileGone } = subject;
  const button = (id, text, onclick) => el("button", { id, onclick, disabled: !!fileGone }, text);
  const undo = () => refine({ box: null, strokes: [] });
  const title = record ? [dot(collection, record.labels[0]), el("strong", {}, words.diagnosis(record))] : el("strong", {}, "Your picture");
  fill(
    byId("query"),
    regionFigure(subject, state),
    el("h2.caption", {}, title),
    el("p.name.quiet", {}, subject.name),
    record && facts(record, shownColumns(collection, state)),
    el(
      "div.tools",
      {},
      collection.has_lesions && button("correct-outline", "Correct outline", () => correctOutline(subject, state)),
      button("draw-box", "Draw a box", () => drawBox(subject, state)),
      state.box && button("undo-region", "Use the whole picture", undo),
      state.strokes.length && button("undo-region", "Restore the outline", undo),
    ),
    fileGone && el("p.quiet", {}, "Its file is missing, so only the thumbnail is shown and no region can be drawn."),
  );
}
