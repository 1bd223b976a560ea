"use strict";
// Builds elements from data. A string only ever becomes a text node, never markup.

const UNSAFE = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const printable = (text) =>
  text.replace(UNSAFE, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** `spec` is a tag with its classes, such as `p.note`. Empty children are left out. */
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (child) made.append(typeof child === "string" ? printable(child) : child);
  }
  return made;
}

const badge = ({ text, tone }) => element(`span.badge.${tone}`, text);

/** With what stands between backticks as code. */
const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? element("code", part) : part));

// A large fleet has few different rows of cells, and a copy is much quicker than a new one.
const cellRows = new Map();

function cells(letters) {
  if (!cellRows.has(letters)) {
    cellRows.set(letters, element("span.cells", [...letters].map((l) => element(`i.cell.${l}`))));
  }
  return cellRows.get(letters).cloneNode(true);
}

/** `1 repair now, 7 in use` */
function tally(letters, legend) {
  const counts = Object.entries(legend).map(([l, text]) => [letters.split(l).length - 1, text]);
  return counts.filter(([count]) => count).map((pair) => pair.join(" ")).join(", ");
}
