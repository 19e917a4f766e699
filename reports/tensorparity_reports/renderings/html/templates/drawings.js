// Where a failure's tensors differ: bars by output and by time step, a heat map, and the worst elements.

function differences({ problem, outputs, gradient, tensors }, ofModel) {
  if (problem) return html("p", { class: "muted" }, prose(`The tensors cannot be shown. ${problem}`));
  const heading = gradient ? "Error ratio by gradient" : "Error ratio by layer or output";
  return [
    outputs.length > 1 && !ofModel && [html("h3", {}, heading), profile(outputs)],
    tensors.map((tensor, number) => {
      const named = tensor.axes.map((axis, index) => `${axis} ${tensor.shape[index]}`).join(" × ");
      const shape = ofModel && named ? `Its shape is [${tensor.shape.join(", ")}]` : named;
      const name = `${gradient ? "the gradient of " : ""}${tensor.name === "output" ? "the result" : tensor.name}`;
      const size = tensor.shape.reduce((product, length) => product * length, 1);
      const body = [
        html("p", { class: "muted" }, `${shape || "One number"}: ${thousands(tensor.wrong)} of ${thousands(size)} elements are off.`),
        tensor.map && heatMap(tensor.map),
        tensor.steps.length > 1 && [html("h4", {}, "Worst element by time step, in noise"), steps(tensor.steps)],
        html("h4", {}, "Worst elements"),
        worst(tensor, ofModel),
        html("p", { class: "caption" }, "These are single elements, and the worst of many strays far by chance. So an output’s " +
          "error ratio is a third of its worst element’s distance, or its worst row’s root mean square if that is larger."),
      ];
      const title = `Where ${name} differs`;
      return number ? html("details", {}, html("summary", {}, title), body) : [html(ofModel ? "h4" : "h3", {}, title), ...body];
    }),
  ];
}

// Bars are logarithmic, and an infinite error fills its bar.
function scale(rows) {
  const top = Math.log1p(Math.max(data.threshold, ...rows.map(([, ratio]) => ratio ?? 0)));
  return (ratio) => (ratio === null ? 1 : Math.log1p(ratio) / top);
}

function profile(rows) {
  const share = scale(rows);
  return html("div", { class: "profile" }, rows.map(([name, ratio]) => [
    html("code", {}, name),
    html("i", { class: level(ratio), style: `width: ${100 * share(ratio)}%` }),
    html("span", { class: "number" }, `${ratioText(ratio)} × noise`),
  ]));
}

const LEFT = 58;
const cellWidth = (columns) => Math.max(12, Math.min(44, Math.floor(800 / columns)));
const centred = (x, y, label) => svg("text", { x, y, "text-anchor": "middle" }, label);
const drawing = (label, width, height, ...parts) =>
  html("div", { class: "drawing" }, svg("svg", { width, height, role: "img", "aria-label": label }, parts));

function steps(rows) {
  const share = scale(rows);
  const width = cellWidth(rows.length);
  const roomy = width > 36;
  const bars = rows.map(([step, ratio], index) => {
    const x = LEFT + index * width;
    const height = Math.max(2, 48 * share(ratio));
    return [
      svg("rect", { class: level(ratio), x, y: 64 - height, width: width - 2, height }, svg("title", {}, `time ${step}: ${ratioText(ratio)}`)),
      roomy && centred(x + width / 2, 60 - height, ratioText(ratio)),
      (roomy || index % 4 === 0) && centred(x + width / 2, 80, step),
    ];
  });
  const label = `Error by time step: ${rows.map(([, ratio]) => ratioText(ratio)).join(", ")}`;
  return drawing(label, LEFT + rows.length * width + 12, 84, svg("g", { class: "bars" }, bars), svg("text", { x: 14, y: 80 }, "time"));
}

function heatMap({ axes, hidden, bins, rows }) {
  const width = cellWidth(rows[0].length);
  const height = Math.max(12, Math.min(26, Math.floor(300 / rows.length)));
  const top = 36;
  const cells = rows.map((row, r) => [...row].map((cell, c) => {
    const code = "012345abcdef".indexOf(cell);
    const [x, y] = [LEFT + c * width, top + r * height];
    return svg("g", { class: `level${code % 6}` },
      svg("rect", { x, y, width: width - 2, height: height - 2 }),
      code > 5 && svg("line", { class: "hatch", x1: x, y1: y + height - 2, x2: x + width - 2, y2: y }));
  }));
  const columnTicks = [...rows[0]].map((_, c) => (width > 24 || c % 4 === 0) && centred(LEFT + (c + 0.5) * width - 1, top - 6, String(c * bins[1])));
  const rowTicks = rows.map((_, r) => axes[0] && (height > 14 || r % 2 === 0) &&
    svg("text", { x: LEFT - 8, y: top + (r + 0.5) * height + 3, "text-anchor": "end" }, String(r * bins[0])));
  const bottom = top + rows.length * height;
  const names = [
    svg("text", { x: LEFT, y: 12 }, `${axes[1]} →`),
    axes[0] && svg("text", { transform: `translate(14 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, axes[0]),
  ];
  const labels = [`within ${data.threshold} × noise`, ...LIMITS.map((limit) => `over ${thousands(limit)}`), "exact value, NaN or ∞ differs"];
  const pooled = [...hidden, ...axes.filter((_, index) => bins[index] > 1).map((axis) => `neighbours in ${axis}`)];
  return [
    drawing(`Heat map of the error by ${axes.filter(Boolean).join(" and ")}`, Math.max(LEFT + rows[0].length * width + 12, 160), bottom + 14, cells, columnTicks, rowTicks, names),
    html("div", { class: "legend" },
      labels.map((label, index) => html("span", {}, html("i", { class: `level${index}` }), label)),
      /[a-f]/.test(rows.join("")) && html("span", {}, html("i", { class: "padding" }), "padding"),
      pooled.length > 0 && html("span", {}, `Each cell is the worst over ${pooled.join(", ")}.`)),
  ];
}

function worst({ axes, worst: elements }, ofModel) {
  const numeric = { class: "number" };
  const [place, ...sides] = ofModel ? ["Index", "Target", "Source"] : [axes.join(", "), "Backend", "Reference"];
  const head = html("tr", {}, html("th", {}, place), [...sides, "Distance in noise"].map((name) => html("th", numeric, name)));
  const rows = elements.map(([index, actual, expected, error, padding]) =>
    html("tr", {}, html("td", {}, `[${index.join(", ")}]${padding ? " padding" : ""}`), [actual, expected, error].map((value) => html("td", numeric, value))));
  return html("div", { class: "scroll" }, html("table", { class: "worst" }, html("thead", {}, head), html("tbody", {}, rows)));
}
