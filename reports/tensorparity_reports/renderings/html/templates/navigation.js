// Clicks, typing and the history, each of which leads to a new address that is then drawn.

function draw() {
  const state = address();
  for (const view of views) view(state);
  retargetLinks();
}

// One action makes one entry in the history. `how` marks the entry, for the next action to recognise.
function navigate(changes, { how = "link", replace = false } = {}) {
  const target = addressAfter(changes);
  if (target !== addressAfter({})) history[replace ? "replaceState" : "pushState"]({ how }, "", target);
  draw();
}

function goToSection() {
  const state = address();
  const name = state.get("at") ?? (FILTERS.some((filter) => state.has(filter)) ? "results" : "");
  const heading = document.getElementById(name)?.querySelector("h1, h2, h4");
  if (!heading) return;
  heading.closest("section").scrollIntoView();
  heading.tabIndex = -1;
  if (!dialog.open) heading.focus({ preventScroll: true });
}

// The first section that starts in the upper part of the window, or else the one that fills it.
function sectionInView() {
  const sections = [...document.querySelectorAll("main > section")];
  const top = (section) => section.getBoundingClientRect().top;
  const edge = document.querySelector(".bar").getBoundingClientRect().bottom - 24;
  const atEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 2;
  const starting = sections.filter((section) => top(section) >= edge && top(section) < innerHeight * (atEnd ? 1 : 0.6));
  const named = starting.find((section) => section.id === address().get("at"));
  return named ?? starting[0] ?? sections.findLast((section) => top(section) < edge) ?? sections[0];
}

async function copy(button, content) {
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(content);
    button.textContent = "Copied";
  } catch {
    button.textContent = button.matches(".copy") ? "Selected" : "Copy it from the address bar";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const changes = target.closest("a")?.changes;
  if (changes && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    if (dialog.open) navigate(changes, { how: history.state?.how, replace: true });
    else navigate(changes, { how: changes.case ? "case" : "link" });
    if (changes.at) goToSection();
  } else if (target.matches(".copy")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    copy(target, target.previousElementSibling.textContent);
  } else if (target.matches(".copy-link")) {
    if (!dialog.open) navigate({ at: sectionInView().id }, { how: history.state?.how, replace: true });
    copy(target, location.href);
  }
});

for (const form of document.forms) {
  const at = form.closest("section").id;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const value = target.type === "checkbox" && !target.checked ? "" : target.value;
    const typing = target.type === "search";
    navigate({ [target.name]: value, at }, typing ? { how: "typing", replace: history.state?.how === "typing" } : {});
  });
}

dialog.addEventListener("close", () => {
  if (dialog.open || !address().has("case")) return;
  if (history.state?.how === "case") history.back();
  else navigate(NO_CASE, { replace: true });
});

// The browser scrolls back by itself to an entry that we have marked. Any other was typed or followed from outside.
function arrive() {
  draw();
  if (history.state) return;
  history.replaceState({ how: "outside" }, "");
  goToSection();
}

window.addEventListener("hashchange", arrive);
adoptLinks(document);
arrive();
