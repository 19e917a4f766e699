// A traced case: its plot, and the table of its ops. Both show the same pick, search and order.

const UNRELATED = 0.35; // with a larger error, the nearest tensor may not be the partner

function byOp({ rows, total, judged }, texts, remember) {
  const ops = rows.map(([number, layer, op, partner, ...figures], index) => ({
    index,
    number: number + 1,
    name: texts[layer] && texts[op] ? `${texts[layer]} (${texts[op]})` : texts[layer] || texts[op],
    partner: texts[partner],
    passes: [0, 3].filter((at) => at < figures.length).map((at) => (
      { x: number / (total - 1), value: figures[at], limit: judged ? figures[at + 1] : undefined, state: judged ? figures[at + 2] : 0 })),
  }));
  const names = ops[0].passes.length > 1 ? ["Forward", "Backward"] : [""];
  const series = names.map((_, pass) => ops.map((op) => op.passes[pass]));
  const state = (op) => Math.max(...op.passes.map((pass) => pass.state));
  const excess = (op) => Math.max(...op.passes.map((pass) => pass.value / pass.limit));
  const verdict = (op) => ["within", "beyond", "first wrong"][state(op)];
  const figure = (pass) => `error ${shareText(pass.value)}${judged ? `, allowed ${shareText(pass.limit)}` : ""}`;
  const describe = (n) => `${ops[n].name}: ${ops[n].passes.map((pass, at) => `${names[at].toLowerCase()} ${figure(pass)}`.trim()).join("; ")}`;

  const partnerText = (op) => (op.partner ? `${op.passes[0].value > UNRELATED && state(op) < FIRST_WRONG ? "perhaps " : ""}${op.partner}` : "–");

  // Figures sort from the largest, and the rest from the start.
  const columns = [
    { key: "order", title: "#", by: (op) => op.number, text: (op) => thousands(op.number) },
    { key: "name", title: "Op in the source", by: (op) => op.name },
    ops.some((op) => op.partner) && { key: "partner", title: "Partner in the target", by: (op) => op.partner, text: partnerText },
    ...names.flatMap((name, pass) => [
      { key: `error${pass || ""}`, title: name || "Error", by: (op) => op.passes[pass].value, isFigure: true },
      judged && { key: `allowed${pass || ""}`, title: "Allowed", by: (op) => op.passes[pass].limit, isFigure: true },
    ]),
    judged && { key: "standing", title: "Verdict", by: excess, text: (op) => `${state(op) ? "✕" : "✓"} ${verdict(op)}`, fromLargest: true },
  ].filter(Boolean);

  const range = decades(series);
  const plots = series.map((points, pass) => plot({
    points,
    range,
    label: `${names[pass] ? `${names[pass]} pass: error` : "Error"} by layer`,
    ends: ["inputs", "outputs"],
    firstWrong: pass ? "first wrong gradient" : "first wrong op",
    tickText: (power) => (power ? `1e${power}` : "1"),
    describe,
    onPick: (op) => change({ op }),
  }));

  const search = html("input", { type: "search", placeholder: "Find a layer, op or partner", "aria-label": "Find a layer, op or partner" });
  const size = html("select", { "aria-label": "Rows on a page" }, [8, 50, 500].map((rows) => new Option(`${rows} rows`, rows)));
  const [earlier, later] = ["Previous", "Next"].map((name) => html("button", { type: "button" }, name));
  const [count, readout, body] = [html("span", { class: "muted", role: "status" }), html("p", { class: "readout" }), html("tbody", {})];
  const heads = columns.map(({ key, title, isFigure, fromLargest }) => {
    const button = html("button", { type: "button" }, title);
    const usual = isFigure || fromLargest ? `-${key}` : key;
    button.addEventListener("click", () => change({ sort: view.sort !== usual ? usual : usual === key ? `-${key}` : key }, 0));
    return html("th", { scope: "col", class: isFigure ? "number" : key }, button);
  });

  const initial = { op: plots.at(-1).worst, find: "", sort: "order" };
  let [view, listed, start] = [{}, [], 0];

  // Without a `from`, the table turns to the picked op.
  function show(wanted, from) {
    const before = view;
    view = { ...initial, ...wanted };
    view.op = ops[view.op]?.index ?? initial.op;
    if (view.find !== before.find || view.sort !== before.sort) list();
    const place = listed.findIndex((op) => op.index === view.op);
    const isShown = before.op !== undefined && place >= start && place < start + Number(size.value);
    start = from ?? (isShown ? start : Math.max(Math.min(place - 3, listed.length - size.value), 0));
    for (const one of plots) one.pick(view.op);
    readout.textContent = describe(view.op);
    drawRows();
  }

  function list() {
    const words = view.find.toLowerCase().split(/\s+/).filter(Boolean);
    listed = ops.filter((op) => words.every((word) => `${op.name} ${op.partner}`.toLowerCase().includes(word)));
    for (const one of plots) one.offer(listed.map((op) => op.index));
    const sign = view.sort.startsWith("-") ? -1 : 1;
    const column = columns.find(({ key }) => key === view.sort.replace("-", "")) ?? columns[0];
    const order = typeof column.by(ops[0]) === "string" ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    listed.sort((a, b) => sign * order(column.by(a), column.by(b)));
    heads.forEach((head, n) => head.setAttribute("aria-sort", columns[n] !== column ? "none" : sign > 0 ? "ascending" : "descending"));
    if (search.value !== view.find) search.value = view.find;
  }

  function drawRows() {
    const [page, hadFocus] = [listed.slice(start, start + Number(size.value)), body.contains(document.activeElement)];
    const stop = page.find((op) => op.index === view.op) ?? page[0];
    body.replaceChildren(...page.map((op) => html("tr",
      { "data-op": op.index, class: state(op) ? "new" : "", "aria-current": op.index === view.op, tabindex: op === stop ? 0 : -1 },
      columns.map(({ key, title, by, text, isFigure }) => (isFigure
        ? html("td", { class: "number", "data-title": title }, shareText(by(op)))
        : html("td", { class: key }, (text ?? by)(op)))))));
    if (hadFocus) body.querySelector("[tabindex='0']")?.focus({ preventScroll: true });
    const whole = listed.length < ops.length ? ` that match, of ${thousands(ops.length)} ops` : " ops";
    count.textContent = page.length
      ? `${thousands(start + 1)} to ${thousands(start + page.length)} of ${thousands(listed.length)}${whole}`
      : "No op matches. One that the target fuses away has no partner, and is not listed.";
    earlier.setAttribute("aria-disabled", start === 0);
    later.setAttribute("aria-disabled", start + page.length >= listed.length);
  }

  function change(changes, from) {
    show({ ...view, ...changes }, from);
    remember(view);
  }

  search.addEventListener("input", () => {
    show({ ...view, find: search.value }, 0);
    change(listed.length && !listed.includes(ops[view.op]) ? { op: listed[0].index } : {}, 0);
  });
  size.addEventListener("input", () => show(view));
  earlier.addEventListener("click", () => show(view, Math.max(start - size.value, 0)));
  later.addEventListener("click", () => show(view, start + Number(size.value) < listed.length ? start + Number(size.value) : start));
  body.addEventListener("click", ({ target }) => target.closest("tr") && !String(getSelection()) && change({ op: Number(target.closest("tr").dataset.op) }));
  body.addEventListener("keydown", (event) => {
    const move = { ArrowUp: -1, ArrowDown: 1, Enter: 0, " ": 0 }[event.key];
    if (move === undefined) return;
    event.preventDefault();
    const place = listed.indexOf(ops[event.target.dataset.op]) + move;
    if (listed[place]) change({ op: listed[place].index }, Math.min(Math.max(start, place - size.value + 1), place));
    document.activeElement.scrollIntoView({ block: "nearest" });
  });

  const nodes = [
    html("div", { class: "passes" }, plots.map((one, pass) => html("div", {}, names[pass] && html("b", {}, pass ? "← Backward: gradients" : "Forward: values →"), one.node))),
    readout,
    html("div", { class: "finder" }, search, count, html("span", { class: "pager" }, size, earlier, later)),
    html("div", { class: "scroll" }, html("table", { class: "layers", "aria-label": "Error by layer" }, html("thead", {}, html("tr", {}, heads)), body)),
    ops.length < total && html("p", { class: "caption" },
      `The page has room for ${thousands(ops.length)} of these ${thousands(total)} ops, the worst of each stretch. report.json has them all.`),
  ];
  show({});
  return { nodes, show };
}
