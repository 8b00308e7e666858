// Numbers and the library's names, as a doctor would read them.

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const distance = (value) => (value >= 100 || !value ? value.toFixed() : value.toPrecision(3));
export const heading = (column) => column.replaceAll("_", " ");
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const diagnosis = (card) => card.labels.join(", ") || "Unlabelled";

/** Never 0% or 100%: neither is known. */
export function percent(share) {
  if (share < 0.01) return "<1%";
  return share > 0.99 ? ">99%" : `${Math.round(share * 100)}%`;
}

export function value(cell) {
  if (cell === null || cell === undefined) return "–";
  return typeof cell === "object" ? JSON.stringify(cell) : String(cell);
}

const RESPECTS = [
  [/_scores$/, "The diagnoses it resembles"],
  [/_look$/, "Overall appearance"],
  [/^gray$/, "Light and dark"],
  [/^(color|constancy)$/, "Mix of colours"],
  [/^gaussian/, "Colour and its spread"],
  [/^invariant$/, "Colours that lie side by side"],
  [/^lbp$/, "Fine texture"],
  [/^sobel$/, "Sharpness of edges"],
  [/^tamura$/, "Coarseness and direction"],
  [/^gabor$/, "Lines and networks"],
  [/^fractal$/, "Roughness"],
  [/^stain$/, "Staining"],
  [/^shape$/, "Shape and border"],
  [/^pigment$/, "Pattern of pigment"],
  [/texture/, "Texture"],
];

/** {"lbp:cosine": 0.4, ...} as [["Fine texture", 0.4], ...], the largest first. */
export function respects(why) {
  const shares = new Map();
  for (const [term, share] of Object.entries(why)) {
    const [feature] = term.split(":");
    const words = RESPECTS.find(([pattern]) => pattern.test(feature))?.[1] ?? sentence(heading(feature));
    shares.set(words, (shares.get(words) ?? 0) + share);
  }
  return [...shares].sort((a, b) => b[1] - a[1]);
}
