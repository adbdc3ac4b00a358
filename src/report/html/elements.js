// Names come from the model's file, so the page is built from elements and text nodes, never from markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...children) => element("p", { class: "note" }, ...children);
/** A name that wraps after its slashes, where it must wrap. */
const path = (name) => element("span", {}, ...name.split(/(?<=\/)/).flatMap((piece) => [piece, element("wbr")]));

const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

function number(value) {
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-4 || size >= 1e6) ? value.toExponential(1) : String(+value.toPrecision(3));
}

const decibels = (value) => (value === null ? "–" : value >= 300 ? "exact" : `${value.toFixed(1)} dB`);
const milliseconds = (value) => `${value.toFixed(Math.abs(value) < 1 ? 3 : Math.abs(value) < 10 ? 2 : 1)} ms`;
const percent = (share) => (share > 0 && share < 1e-6 ? "<0.0001%" : `${+(100 * share).toPrecision(2)}%`);
