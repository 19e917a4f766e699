// The heat map of distances: a row for each spec, a column for each pair of backends.

// A pair's farthest case is given twice: of all its cases, and of those in which neither side has a known finding.
const farthest = (row) => row && { ratio: row[0], difference: row[1], count: row[2], case: row[3] };
const pairs = data.pairs.map(([spec, dtype, a, b, all, unknown]) => (
  { spec: text(spec), dtype: text(dtype), a, b, all: farthest(all), unknown: farthest(unknown === 1 ? all : unknown) }));
const distanceTable = document.getElementById("distance-table");
const choices = document.getElementById("distance-filters")?.elements;
let charted = null; // the choices that the table shows

function drawDistances(state) {
  const wanted = ["pair-dtype", "pair-with", "pair-known"].map((name) => state.get(name) ?? "");
  if (JSON.stringify(wanted) === charted) return;
  charted = JSON.stringify(wanted);
  const [dtype, backend, known] = wanted;
  document.getElementById("distance-note").textContent =
    choose(choices["pair-dtype"], dtype, "dtype") + choose(choices["pair-with"], backend, "backend");
  choices["pair-known"].checked = known === "out";

  const chosen = pairs.filter((p) => (!dtype || p.dtype === dtype) && (!backend || [p.a, p.b].some((n) => data.backends[n] === backend)));
  const columns = [...new Map(chosen.map((p) => [`${p.a} ${p.b}`, p])).values()].sort((p, q) => p.a - q.a || p.b - q.b);
  const largest = new Map();
  for (const pair of chosen) {
    const [key, found] = [`${pair.a} ${pair.b} ${pair.spec}`, known === "out" ? pair.unknown : pair.all];
    const before = largest.get(key);
    if (found && (!before || (found.ratio ?? Infinity) > (before.ratio ?? Infinity))) largest.set(key, { ...pair, ...found });
  }
  const measured = new Set(chosen.map((p) => p.spec));
  const specs = distinct(cases.map((c) => c.spec)).filter((spec) => measured.has(spec));
  distanceTable.classList.toggle("crowded", columns.length > 12);
  distanceTable.replaceChildren(
    html("thead", {},
      html("tr", {}, html("th", {}), distinct(columns.map((p) => p.a)).map((a) =>
        html("th", { colspan: columns.filter((p) => p.a === a).length }, data.backends[a]))),
      html("tr", {}, html("th", {}, "against"), columns.map((p) => html("th", { scope: "col" }, html("span", {}, data.backends[p.b]))))),
    html("tbody", {}, specs.map((spec) =>
      html("tr", {}, html("th", { scope: "row" }, spec), columns.map((p) => distanceCell(largest.get(`${p.a} ${p.b} ${spec}`)))))));
}

function distanceCell(pair) {
  if (!pair) return html("td", {}, "–");
  const [a, b] = [data.backends[pair.a], data.backends[pair.b]];
  const difference = pair.difference === null ? "not finite" : pair.difference.toPrecision(2);
  const title = `${a} and ${b}, ${pair.count} cases in ${pair.dtype}. Largest absolute difference: ${difference}. Worst case: ${pair.case}`;
  // It opens on the side that is farther from the reference.
  const error = (backend) => {
    const result = resultsOf(pair.case).find((r) => r.backend === backend);
    return result?.ratio === null ? Infinity : result?.ratio ?? 0;
  };
  const [on, against] = error(b) > error(a) ? [b, a] : [a, b];
  return html("td", { class: level(pair.ratio) }, link({ case: pair.case, on, against }, { title }, ratioText(pair.ratio)));
}

if (distanceTable) {
  views.push(drawDistances);
  offer(choices["pair-dtype"], pairs.map((p) => p.dtype).sort());
  offer(choices["pair-with"], data.backends);
}
