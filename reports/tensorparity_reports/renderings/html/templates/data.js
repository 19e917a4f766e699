// The embedded results, and what the other scripts share. Text only ever enters the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const FAILURES = ["mismatch", "error", "crash", "timeout", "not_run"];
const MARKS = { pass: "✓", observed: "○", inconclusive: "?", unsupported: "–" };

const text = (number) => data.texts[number ?? 0];
const cases = data.cases.map(([id, spec, dtype, tags]) => ({ id, spec: text(spec), dtype: text(dtype), tags: text(tags) }));
const paths = data.paths.map(([route, device, kernels]) => ({ route: text(route), device: text(device), kernels: kernels.map(text) }));
const results = data.results.map(([index, backend, status, known, ratio, note, group, path, message, log, rerun, explain, drawing]) => ({
  case: cases[index],
  backend: data.backends[backend],
  status: text(status),
  failed: FAILURES.includes(text(status)),
  known: Boolean(known),
  ratio: ratio === -1 ? null : ratio ?? undefined, // null is infinite, as in the drawings
  note: text(note),
  group,
  path: paths[path],
  message: text(message),
  log: text(log),
  rerun: text(rerun),
  explain: text(explain),
  drawing: data.drawings[drawing - 1],
  abridged: message === undefined || drawing === -1,
}));

const groups = data.groups.map((row) => row.map(text)).map(([title, summary, fix]) => ({ title, summary, fix }));
for (const result of results) (result.case.results ??= []).push(result);
const casesById = new Map(cases.map((c) => [c.id, c]));
const resultsOf = (id) => casesById.get(id)?.results ?? [];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const distinct = (values) => [...new Set(values)];
const thousands = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ","); // toLocaleString is slow to start

// What stands between backticks is code.
const prose = (words) => words.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));

// As tensorparity_core.text writes it, so that a figure reads the same everywhere.
function ratioText(ratio) {
  if (ratio === null) return "∞";
  if (ratio >= 1e5) return ratio.toExponential(0).replace("+", "");
  if (ratio > 0 && ratio < 1e-4) return Number(ratio.toPrecision(2)).toExponential().replace(/-(\d)$/, "-0$1");
  return ratio < 10 ? String(Number(ratio.toPrecision(2))) : thousands(Math.round(ratio));
}

const LIMITS = [1, 10, 1e3, 1e5].map((factor) => factor * data.threshold);
const level = (ratio) => `level${ratio === null ? 5 : LIMITS.filter((limit) => ratio > limit).length}`;
const tone = (result) => (result.known ? "known" : result.failed ? "new" : result.status === "pass" ? "pass" : "plain");
const mark = (result) => (result.known ? "▲" : result.failed ? "✕" : MARKS[result.status]);
const statusText = (result) => `${result.known ? "known " : ""}${result.status.replace("_", " ")}`;
const badge = (result) => html("span", { class: `badge ${tone(result)}` }, `${mark(result)} ${statusText(result)}`);
