// The list of results and its filters, kept in step with the address.

const PAGE = 50;
const FILTERS = ["backend", "spec", "dtype", "status", "q"];
const form = document.getElementById("filters");
const [rows, more] = ["rows", "more"].map((id) => document.getElementById(id));
const STATES = new Map([["failing", (r) => r.failed], ["new", (r) => r.failed && !r.known], ["known", (r) => r.known]]);
const urgency = (result) => (result.failed ? Number(result.known) : result.status === "unsupported" ? 3 : 2);
const ordered = [0, 1, 2, 3].flatMap((rank) => results.filter((result) => urgency(result) === rank));
let matching = [];
let applied = null;

function filter(state) {
  const [backend, spec, dtype, status, query] = FILTERS.map((name) => state.get(name) ?? "");
  const group = Number(state.get("group"));
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasStatus = STATES.get(status) ?? ((r) => !status || r.status === status);
  const searchable = (r) => (r.searchable ??=
    [r.case.id, r.case.tags, r.backend, r.status, r.note, r.message, r.path.route && `${r.path.route}-path`, text(data.groups[r.group - 1]?.[0])].join(" ").toLowerCase());
  matching = ordered.filter((r) =>
    (!backend || r.backend === backend) && (!spec || r.case.spec === spec) && (!dtype || r.case.dtype === dtype) &&
    (!group || r.group === group) && hasStatus(r) && words.every((word) => searchable(r).includes(word)));
  const within = data.groups[group - 1] ? `, in the group “${text(data.groups[group - 1][0])}”` : "";
  document.getElementById("count").textContent = `${thousands(matching.length)} of ${thousands(results.length)} results${within}`;
  rows.replaceChildren();
  showMore(PAGE);
}

function showMore(count) {
  rows.append(...matching.slice(rows.children.length, rows.children.length + count).map((r) => html("tr", {},
    html("td", {}, html("a", { href: link({ case: r.case.id, on: r.backend }) }, r.case.id)),
    html("td", {}, r.backend),
    html("td", {}, badge(r)),
    html("td", { class: "number" }, r.ratio === null ? "" : ratioText(r.ratio)),
    html("td", {}, r.note || (r.message.length > 110 ? `${r.message.slice(0, 110)}…` : r.message)))));
  more.hidden = rows.children.length === matching.length;
}

// Returns whether the filters changed. A link to a section leaves them as they are.
function follow() {
  const state = address();
  const wanted = JSON.stringify([...FILTERS, "group"].map((name) => state.get(name) ?? ""));
  const changed = wanted !== applied && (applied === null || location.hash.includes("=") || location.hash === "");
  if (changed) {
    applied = wanted;
    for (const name of FILTERS) form.elements[name].value = state.get(name) ?? "";
    filter(state);
  }
  if (state.has("case")) showCase(state.get("case"), state.get("on"));
  else dialog.close();
  return changed;
}

function goToResults() {
  const heading = document.querySelector("#results h2");
  heading.focus({ preventScroll: true });
  heading.parentElement.scrollIntoView();
}

function change(state) {
  history.replaceState(null, "", link(state));
  follow();
}

const asksForResults = () => !address().has("case") && [...FILTERS, "group"].some((name) => address().has(name));
const offer = (name, values) => form.elements[name].append(...distinct(values).map((value) => new Option(value, value)));
offer("backend", data.backends);
offer("spec", cases.map((c) => c.spec));
offer("dtype", cases.map((c) => c.dtype).sort());
offer("status", [...STATES.keys(), ...ordered.map((r) => r.status)]);

form.addEventListener("input", () => change(Object.fromEntries(new FormData(form))));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => change(Object.fromEntries([...FILTERS, "group"].map((name) => [name, ""]))));
more.addEventListener("click", () => showMore(4 * PAGE));
dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect();
  if (event.target === dialog && (event.clientX < box.left || event.clientX > box.right)) dialog.close();
});
dialog.addEventListener("close", () => {
  if (!dialog.open && address().has("case")) history.replaceState(null, "", link({ case: "", on: "" }));
});
window.addEventListener("hashchange", () => {
  const closing = dialog.open;
  follow();
  if (asksForResults() && !closing) goToResults();
});

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});

document.addEventListener("click", async ({ target }) => {
  if (target.closest("a")?.hash === location.hash && asksForResults()) goToResults(); // no hashchange follows
  if (!target.matches(".copy")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  try {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected"; // the browser withholds the clipboard
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

follow();
if (asksForResults()) goToResults();
