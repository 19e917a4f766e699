// The list of results, as the address filters it.

const PAGE = 50;
const filters = document.getElementById("filters").elements;
const [rows, more] = ["rows", "more"].map((id) => document.getElementById(id));
// These count as the matrix does.
const STATES = new Map([
  ["failing", (r) => r.failed],
  ["new", (r) => r.failed && !r.known && r.status !== "not_run"],
  ["known", (r) => r.known && r.status !== "not_run"],
]);
const urgency = (result) => (result.failed ? Number(result.known) : result.status === "unsupported" ? 3 : 2);
const ordered = [0, 1, 2, 3].flatMap((rank) => results.filter((result) => urgency(result) === rank));
let matching = [];
let listed = null; // the filters that the list shows

function drawResults(state) {
  const wanted = FILTERS.map((name) => state.get(name) ?? "");
  if (JSON.stringify(wanted) === listed) return;
  listed = JSON.stringify(wanted);
  const [backend, spec, dtype, status, query, group, route] = wanted;
  const missing = Object.entries({ backend, spec, dtype, status }).map(([name, value]) => choose(filters[name], value, name));
  filters.q.value = query;

  const numbers = group ? group.split(",").map(Number) : [];
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const hasStatus = STATES.get(status) ?? ((r) => !status || r.status === status);
  matching = ordered.filter((r) =>
    (!backend || r.backend === backend) && (!spec || r.case.spec === spec) && (!dtype || r.case.dtype === dtype) &&
    (!group || (r.group > 0 && numbers.includes(r.group))) && (!route || r.path.route === route) &&
    hasStatus(r) && words.every((word) => searchable(r).includes(word)));

  const titles = distinct(numbers.map((number) => groups[number - 1]?.title ?? "no such problem"));
  const within = [group && `, of “${titles.join("” and “")}”`, route && `, on the route “${route}”`].join("");
  document.getElementById("count").textContent =
    `${missing.join("")}${thousands(matching.length)} of ${thousands(results.length)} results${within}`;
  rows.replaceChildren();
  showMore(PAGE);
}

function searchable(r) {
  const route = r.path.route && `${r.path.route}-path`;
  r.searchable ??= [r.case.id, r.case.tags, r.backend, r.status, r.note, r.message, route, groups[r.group - 1]?.title].join(" ").toLowerCase();
  return r.searchable;
}

function showMore(count) {
  const first = rows.children.length;
  rows.append(...matching.slice(first, first + count).map((r) => html("tr", {},
    html("td", {}, link({ ...NO_CASE, case: r.case.id, on: r.backend }, {}, r.case.id)),
    html("td", {}, r.backend),
    html("td", {}, badge(r)),
    html("td", { class: "number" }, r.ratio === undefined ? "" : ratioText(r.ratio)),
    html("td", {}, why(r)))));
  more.hidden = rows.children.length === matching.length;
  return rows.children[first];
}

// A known failure is named by its finding, and a new one by its cause. A result with neither shows its message.
function why(r) {
  const name = r.known ? groups[r.group - 1]?.title : r.note;
  if (name) return html("b", {}, name);
  return prose(r.message.length > 110 ? `${r.message.slice(0, 110)}…` : r.message);
}

views.push(drawResults);
offer(filters.backend, data.backends);
offer(filters.spec, cases.map((c) => c.spec));
offer(filters.dtype, cases.map((c) => c.dtype).sort());
offer(filters.status, [...STATES.keys(), ...ordered.map((r) => r.status)]);
document.getElementById("clear").addEventListener("click", () => navigate(blank(FILTERS)));
more.addEventListener("click", () => showMore(4 * PAGE).querySelector("a").focus());
