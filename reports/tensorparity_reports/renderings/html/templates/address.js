// The address holds the whole view, so every view has a link, and Back returns to the one before.
// The other scripts draw what it says, and change the page only by changing it.

const FILTERS = ["backend", "spec", "dtype", "status", "q", "group", "route"];
const blank = (names) => Object.fromEntries(names.map((name) => [name, ""]));
const NO_CASE = blank(["case", "on", "against"]);

// A bare word names a section, as the links do where scripts are off.
const parse = (hash) => new URLSearchParams(/^#[^=]+$/.test(hash) ? `at=${hash.slice(1)}` : hash.slice(1));
const views = []; // each draws its part of the page from an address
const address = () => parse(location.hash);

function addressAfter(changes, state = address()) {
  for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
  return `#${state.toString().replaceAll("%2F", "/").replaceAll("%2C", ",")}`;
}

// A link keeps what it changes, and its target follows the rest of the address.
function link(changes, attributes, ...children) {
  return Object.assign(html("a", { ...attributes, href: addressAfter(changes) }, children), { changes });
}

function adoptLinks(root) {
  for (const anchor of root.querySelectorAll("a[href^='#']")) {
    const own = Object.fromEntries(parse(anchor.hash));
    const lists = FILTERS.some((name) => name in own);
    anchor.changes = { ...NO_CASE, ...(lists && { ...blank(FILTERS), at: "results" }), ...own };
  }
}

function retargetLinks() {
  const state = address();
  for (const anchor of document.links) {
    if (anchor.changes) anchor.setAttribute("href", addressAfter(anchor.changes, new URLSearchParams(state)));
  }
}

// Shows a value that this report lacks as it is, so that no other stands in for it. Returns a sentence if so.
function choose(select, value, noun) {
  select.querySelector(".missing")?.remove();
  const missing = ![...select.options].some((option) => option.value === value);
  if (missing) select.append(html("option", { value, class: "missing" }, `${value} (not in this report)`));
  select.value = value;
  return missing ? `This report has no ${noun} “${value}”. ` : "";
}

const offer = (select, values) => select.append(...distinct(values).map((value) => new Option(value, value)));
