// Errors along a model or a sequence, on a logarithmic scale. It is a slider: keys, a pointer or a finger pick a point.

const MOST_DOTS = 600;
const [WRONG, FIRST_WRONG] = [1, 2]; // the states of a point, beside 0

const shareText = (share) => (share === null || share >= 1e30 ? "not finite" : share ? share.toExponential(1).replace("e+0", "").replace("+", "") : "0");

// The powers of ten that some series span. An error of zero is drawn at the bottom, and an infinite one at the top.
function decades(series) {
  let [least, most] = [Infinity, -Infinity];
  for (const { value, limit } of series.flat()) {
    for (const number of [value, limit]) if (number > 0 && number < 1e30) [least, most] = [Math.min(least, number), Math.max(most, number)];
  }
  if (least > most) return [-8, 0];
  const highest = Math.floor(Math.log10(most)) + 1;
  return [Math.max(Math.ceil(Math.log10(least) - 1.2), highest - 14), highest];
}

// `points` have a place `x` from 0 to 1, a `value`, a `state`, and a `limit` if they are judged.
function plot({ points, range: [lowest, highest], label, ends, firstWrong, tickText, describe, onPick, rules = [] }) {
  const down = (value) => 100 * Math.min(Math.max((highest - Math.log10(value ?? Infinity)) / (highest - lowest), 0), 1);
  const gravity = ({ value, limit, state }) => (state === FIRST_WRONG ? Infinity : (value ?? 1e300) / (limit || 1));
  const worstOf = (numbers) => numbers.reduce((a, b) => (gravity(points[b]) > gravity(points[a]) ? b : a));
  // Where there are more points than pixels, the worst of each stretch stands for it.
  function thinned(numbers) {
    const stretches = new Map();
    for (const number of numbers) {
      const stretch = points.length > MOST_DOTS ? Math.floor(points[number].x * MOST_DOTS) : number;
      stretches.has(stretch) ? stretches.get(stretch).push(number) : stretches.set(stretch, [number]);
    }
    return [...stretches.values()].map(worstOf);
  }
  const all = thinned(points.keys());
  const at = (number, key = "value") => `${(100 * points[number].x).toFixed(2)},${down(points[number][key]).toFixed(2)}`;
  const stretched = (...parts) => svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, parts);
  const upright = (x, attributes) => svg("line", { x1: `${100 * x}%`, x2: `${100 * x}%`, y1: 0, y2: "100%", ...attributes });

  const stride = Math.ceil((highest - lowest + 1) / 6);
  const powers = Array.from({ length: Math.floor((highest - lowest) / stride) + 1 }, (_, n) => highest - n * stride);
  const first = points.find((point) => point.state === FIRST_WRONG);
  const [right, wrong] = ["right", "wrong"].map((name) => svg("path", { class: `dots ${name}${all.length > 150 ? " dense" : ""}` }));
  const [cursor, ring] = [upright(0, { class: "cursor" }), svg("circle", { class: "ring", r: 7 })];
  const picture = svg("svg", { "aria-hidden": true },
    powers.map((power) => [
      svg("line", { x1: 0, x2: "100%", y1: `${down(10 ** power)}%`, y2: `${down(10 ** power)}%` }),
      svg("text", { x: -10, y: `${down(10 ** power)}%`, dy: 4, "text-anchor": "end" }, tickText(power)),
    ]),
    rules.map((x) => upright(x, { class: "rule" })),
    stretched(
      points[0].limit !== undefined && svg("polygon", { points: `0,100 ${all.map((n) => at(n, "limit")).join(" ")} 100,100` }),
      svg("polyline", { points: all.map((n) => at(n)).join(" ") }), right, wrong),
    first && [
      upright(first.x, { class: "culprit", y1: -6 }),
      svg("text", { class: "culprit", x: `${100 * first.x}%`, y: -10, "text-anchor": first.x < 0.25 ? "start" : first.x > 0.75 ? "end" : "middle" }, firstWrong),
    ],
    cursor, ring,
    svg("text", { x: 0, y: "100%", dy: 20 }, ends[0]), svg("text", { x: "100%", y: "100%", dy: 20, "text-anchor": "end" }, ends[1]));
  const node = html("div", { class: "depth", role: "slider", tabindex: 0, "aria-label": label, "aria-valuemin": 0, "aria-valuemax": points.length - 1 }, picture);

  let [picked, offered, shown] = [0, [], []];
  function offer(numbers) {
    [offered, shown] = [numbers, thinned(numbers)];
    const dots = (isWrong) => shown.filter((n) => points[n].state > 0 === isWrong).map((n) => `M${at(n)}h0`).join("");
    right.setAttribute("d", dots(false));
    wrong.setAttribute("d", dots(true));
  }
  function pick(number) {
    picked = number;
    const x = `${100 * points[number].x}%`;
    fill(cursor, { x1: x, x2: x }, []);
    fill(ring, { cx: x, cy: `${down(points[number].value)}%` }, []);
    fill(node, { "aria-valuenow": number, "aria-valuetext": describe(number) }, []);
  }
  function point(event) {
    if ((event.type === "pointermove" && !event.buttons) || !shown.length) return;
    const box = picture.getBoundingClientRect();
    const distance = (n) => Math.abs(points[n].x - (event.clientX - box.left) / box.width);
    onPick(shown.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
  }
  node.addEventListener("pointerdown", point);
  node.addEventListener("pointermove", point);
  node.addEventListener("keydown", (event) => {
    const leap = Math.ceil(offered.length / 10);
    const moves = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -leap, PageUp: leap, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || !offered.length) return;
    event.preventDefault();
    onPick(offered[Math.min(Math.max(offered.indexOf(picked) + moves[event.key], 0), offered.length - 1)]);
  });
  offer([...points.keys()]);
  return { node, pick, offer, worst: worstOf(all) };
}

function byPosition({ positions, values, starts, first, judged }) {
  const last = positions.at(-1);
  const points = positions.map((position, n) => ({
    x: position / (last || 1),
    value: values[n],
    limit: judged ? data.threshold : undefined,
    state: position === first ? FIRST_WRONG : Number(judged && (values[n] ?? Infinity) > data.threshold),
  }));
  function describe(n) {
    const piece = starts.findLastIndex((start) => start <= positions[n]) + 1;
    const error = judged ? `${ratioText(values[n])} × noise` : `an error of ${shareText(values[n])}`;
    return `Position ${thousands(positions[n])}, in piece ${piece} of ${starts.length}: ${error}`;
  }
  const readout = html("p", { class: "readout" });
  const drawn = plot({
    points,
    range: decades([points]),
    label: "Error by position",
    ends: [`position ${positions[0]}`, thousands(last)],
    firstWrong: `first wrong: ${thousands(first)}`,
    tickText: (power) => (judged && power >= -2 && power < 4 ? `${thousands(10 ** power).replace(/(\.\d\d)\d+/, "$1")} ×` : power ? `1e${power}` : "1"),
    rules: starts.filter((start, n) => n && start - starts[n - 1] > last / 100).map((start) => (start - 0.5) / last),
    describe,
    onPick,
  });
  function onPick(n) {
    drawn.pick(n);
    readout.textContent = describe(n);
  }
  onPick(drawn.worst);
  return [drawn.node, readout];
}
