// One case in a dialog: what each backend did, why, and what to type next.

const dialog = document.getElementById("detail");
const ownViews = new Map(); // by case and backend, where a result has a view that is not the plain one
let opened = null; // the case and the backends that the dialog shows

dialog.addEventListener("click", (event) => {
  const box = dialog.getBoundingClientRect();
  if (event.target === dialog && (event.clientX < box.left || event.clientX > box.right)) dialog.close();
});

function drawCase(state) {
  const [id, on, against] = Object.keys(NO_CASE).map((name) => state.get(name));
  if (id === null) return dialog.close();
  if (dialog.open && opened === JSON.stringify([id, on, against])) return;
  opened = JSON.stringify([id, on, against]);

  const close = html("button", { type: "button" }, "Close");
  close.addEventListener("click", () => dialog.close());
  const all = resultsOf(id);
  const result = on ? all.find((r) => r.backend === on) : all.find((r) => r.failed && !r.known) ?? all.find((r) => r.failed) ?? all[0];
  const own = ownViews.get(JSON.stringify([id, result?.backend]));
  const title = html("h2", { id: "detail-title", tabindex: -1 }, own?.title ?? id);
  const header = html("header", {}, title, html("button", { type: "button", class: "copy-link" }, "Copy link"), close);
  const switching = dialog.open;
  dialog.replaceChildren();
  fill(dialog, {}, [header, all.length ? body(all, result, own, on, against) : html("p", {}, "This report has no such case.")]);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  ((switching && !own && dialog.querySelector("[aria-current=true]")) || title).focus();
}

function body(all, result, own, on, against) {
  const missing = [on, against].find((name) => name && !all.some((r) => r.backend === name));
  const paired = on && against && !missing;
  const tab = (other) => link(
    { on: other.backend, against: paired ? [on, against].find((name) => name !== other.backend) : "" },
    { class: `badge ${tone(other)}`, "aria-current": other === result },
    `${mark(other)} ${other.backend}: ${statusText(other)}`);
  const noun = isOfModel(all[0]) ? "target" : "backend";
  const siblings = html("nav", { class: "siblings", "aria-label": `This case on each ${noun}` },
    all.filter((r) => !paired || [on, against].includes(r.backend)).map(tab));
  if (own) return [own.content(), evidence(result), all.length > 1 && [html("h4", {}, "This case on each target"), siblings]];
  return [
    noun === "backend" && html("p", { class: "muted" }, all[0].case.tags.replace(/ digest-\w+/, "").replaceAll(" ", " · ")),
    missing && html("p", { role: "alert" }, `This report has no result of a ${noun} “${missing}” for this case. It has these:`),
    paired && html("p", {}, "This is the case in which these two backends are farthest apart. ", link({ against: "" }, {}, "Show every backend")),
    siblings,
    result && [describe(result), evidence(result)],
  ];
}

function describe(result) {
  const { title, summary, fix } = groups[result.group - 1] ?? {};
  return [
    result.message && html("p", { class: "message" }, prose(result.message)),
    result.ratio !== undefined && html("p", { class: "muted" }, `Its error ratio is ${ratioText(result.ratio)}. ${data.ratio}`),
    result.note && !summary && html("p", {}, html("b", {}, result.failed ? "Possible cause: " : "Convention: "), result.note),
    summary && html("div", { class: `advice ${tone(result)}` },
      html("p", {}, html("b", {}, `${title}: `), prose(summary)), fix && html("p", {}, html("b", {}, "Fix: "), prose(fix))),
  ];
}

function evidence(result) {
  const command = (heading, line) => line && [
    html("h4", {}, heading),
    html("div", { class: "command" }, html("code", {}, line.replace("%CASE%", () => quoted(result.case.id))),
      html("button", { type: "button", class: "copy" }, "Copy")),
  ];
  return [
    codePath(result.path),
    result.drawing && differences(result.drawing, isOfModel(result)),
    result.failed && result.abridged && html("p", { class: "muted" },
      prose("The page has no room for all of this failure’s details. `tensorparity explain` and report.json have them.")),
    result.log && [html("h3", {}, result.status === "error" ? "Traceback" : "Last output"), html("pre", { tabindex: 0 }, result.log)],
    command("Explain it", result.explain),
    command("Run it again", result.rerun),
  ];
}

function codePath({ route, device, kernels }) {
  const words = {
    native: "Native path", generic: "Generic path", fallback: "Fell back to the CPU", compiled: "Compiled", eager: "Not compiled",
  };
  const title = [words[route], device && `outputs on ${device}`].filter(Boolean).join(", ");
  if (!kernels.length) return title && html("p", { class: "muted" }, title);
  return html("details", {}, html("summary", {}, title), html("p", {}, html("code", {}, kernels.join(", "))));
}

views.push(drawCase);

const isOfModel = (result) => result.case.spec === "model" && ownViews.size > 0;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
