// The heat map of distances: a row for each spec, a column for each pair of backends.

const pairs = data.pairs.map(([spec, dtype, a, b, ratio, difference, count, worstCase]) => (
  { spec: text(spec), dtype: text(dtype), a, b, ratio, difference, count, worstCase }));

function drawDistances(dtype, backend) {
  const chosen = pairs.filter((p) => (!dtype || p.dtype === dtype) && (!backend || [p.a, p.b].some((n) => data.backends[n] === backend)));
  const columns = [...new Map(chosen.map((p) => [`${p.a} ${p.b}`, p])).values()].sort((p, q) => p.a - q.a || p.b - q.b);
  const largest = new Map();
  for (const pair of chosen) {
    const key = `${pair.a} ${pair.b} ${pair.spec}`;
    if (!largest.has(key) || (pair.ratio ?? Infinity) > (largest.get(key).ratio ?? Infinity)) largest.set(key, pair);
  }
  const cell = (pair) => {
    if (!pair) return html("td", {}, "–");
    const difference = pair.difference === null ? "not finite" : pair.difference.toPrecision(2);
    const title = `${data.backends[pair.a]} and ${data.backends[pair.b]}, ${pair.count} cases in ${pair.dtype}. ` +
      `Largest absolute difference: ${difference}. Worst case: ${pair.worstCase}`;
    return html("td", { class: level(pair.ratio) }, html("a", { href: `#case=${encodeURIComponent(pair.worstCase)}`, title }, ratioText(pair.ratio)));
  };
  const measured = new Set(chosen.map((p) => p.spec));
  const specs = distinct(cases.map((c) => c.spec)).filter((spec) => measured.has(spec));
  const table = document.getElementById("distance-table");
  table.classList.toggle("crowded", columns.length > 12);
  table.replaceChildren(
    html("thead", {},
      html("tr", {}, html("th", {}), distinct(columns.map((p) => p.a)).map((a) =>
        html("th", { colspan: columns.filter((p) => p.a === a).length }, data.backends[a]))),
      html("tr", {}, html("th", {}, "against"), columns.map((p) => html("th", { scope: "col" }, html("span", {}, data.backends[p.b]))))),
    html("tbody", {}, specs.map((spec) =>
      html("tr", {}, html("th", { scope: "row" }, spec), columns.map((p) => cell(largest.get(`${p.a} ${p.b} ${spec}`)))))));
}

if (document.getElementById("distance-table")) {
  const [dtype, backend] = ["distance-dtype", "distance-backend"].map((id) => document.getElementById(id));
  dtype.append(...distinct(pairs.map((p) => p.dtype)).sort().map((name) => new Option(name, name)));
  backend.append(...data.backends.map((name) => new Option(name, name)));
  for (const select of [dtype, backend]) select.addEventListener("change", () => drawDistances(dtype.value, backend.value));
  drawDistances("", "");
}
