// Brings a comparison's sections and its cases' views to life. The address holds the table of ops that was last used.

const figures = JSON.parse(document.getElementById("plots").textContent);
const OF_TABLE = ["op", "find", "sort"];

function mount(root) {
  for (const holder of root.querySelectorAll("[data-plot]")) {
    const { plot: number } = holder.dataset;
    const stored = figures.plots[number];
    if (stored.kind === "positions") {
      fill(holder, {}, byPosition(stored));
      continue;
    }
    const { nodes, show } = byOp(stored, figures.texts, ({ op, find, sort }) => {
      const changes = { plot: number, op: String(op), find, sort: sort === "order" ? "" : sort };
      clearTimeout(mount.pending); // browsers limit how often the address may change
      mount.pending = setTimeout(() => (history.replaceState(history.state, "", addressAfter(changes)), retargetLinks()), 50);
    });
    fill(holder, {}, nodes);
    const state = address();
    if (state.get("plot") === number) show(Object.fromEntries(OF_TABLE.filter((name) => state.has(name)).map((name) => [name, state.get(name)])));
  }
  return root;
}

for (const template of document.querySelectorAll("template[data-case]")) {
  const { case: id, on, title } = template.dataset;
  const content = () => {
    const view = mount(html("div", { class: "own" }, document.importNode(template.content, true)));
    adoptLinks(view);
    return view;
  };
  ownViews.set(JSON.stringify([id, on]), { title, content });
}
mount(document);
