// What the reader has chosen.

const FIELDS = ["filter", "show", "group"];

// The choices live in the address, so that a link or a reload shows the same.
const view = { filter: "", show: "", group: "", node: "", at: "" };
let fleet, stop, told;

function load(text) {
  fleet = JSON.parse(text);
  fleet.called = new Set(fleet.called);
  for (const node of fleet.nodes) (node.places = []), (node.labels = []);
  for (const [label, places] of Object.entries(fleet.labels)) {
    for (const place of places ?? fleet.nodes.keys()) fleet.nodes[place].labels.push(label);
  }
  for (const { label, groups } of fleet.groupings) {
    for (const [value, places] of groups) {
      for (const place of places) fleet.nodes[place].places.push(`${label}=${value}`);
    }
  }
  const labels = fleet.groupings.map(({ label }) => label);
  const options = [...labels.map((label) => [`By ${label}`, label]), ["By name", "-"]];
  if (String(options) !== String([...byId("group").options].map((o) => [o.text, o.value]))) {
    byId("group").replaceChildren(...options.map((option) => new Option(...option)));
  }
}

function draw() {
  const map = byId("map");
  const focused = map.contains(document.activeElement);
  const shown = found(fleet, view);
  const chosen = fleet.groupings.find(({ label }) => label === view.group);
  const grouping = view.group === "-" ? undefined : (chosen ?? fleet.groupings.find((g) => g.likely));
  drawMap(map, shown, grouping, fleet);

  drawCounts(shown);
  const values = { ...view, group: grouping?.label ?? "-" };
  for (const id of FIELDS) if (byId(id).value !== values[id]) byId(id).value = values[id];
  moveStop(buttonOf(stop?.dataset.node) ?? map.querySelector(".node"));
  if (focused) stop?.focus({ preventScroll: true });
  drawStory();
}

/** Hides the repairs that the filter leaves out, and says so, on paper too. */
function drawCounts(shown) {
  const names = new Set(shown.map((node) => node.name));
  const rows = [...document.querySelectorAll("[data-row]")];
  for (const row of rows) row.hidden = !names.has(row.dataset.row);
  const hidden = rows.filter((row) => row.hidden).length;
  const words = [view.filter.trim(), view.show && byId("show").querySelector(`[value="${CSS.escape(view.show)}"]`)?.text];
  const filter = printable(`“${words.filter(Boolean).join("” and “")}”`);
  const all = counted(fleet.nodes.length, "node");
  const some = `${shown.length.toLocaleString("en")} of ${all} shown, for ${filter}.`;
  say(byId("count"), shown.length < fleet.nodes.length ? some : `${all}.`);
  say(byId("hidden").firstChild, hidden ? `The filter ${filter} hides ${hidden.toLocaleString("en")} of ${counted(rows.length, "repair")}.` : "");
  byId("hidden").hidden = !hidden;
}

/** A screen reader reads a status out each time that it is set. */
function say(place, text) {
  if (place.textContent !== text) place.textContent = text;
}

const buttonOf = (name) => name ? byId("map").querySelector(`[data-node="${CSS.escape(name)}"]`) : null;

/** The map is one stop for the Tab key, however many nodes it has. */
function moveStop(button) {
  if (stop) stop.tabIndex = -1;
  stop = button;
  if (stop) stop.tabIndex = 0;
}

function drawStory() {
  const node = view.node ? nodeCalled(view.node, fleet.nodes) : undefined;
  byId("map").querySelector("[aria-current]")?.removeAttribute("aria-current");
  buttonOf(node?.name)?.setAttribute("aria-current", "true");
  byId("story").hidden = !view.node;
  const telling = JSON.stringify({ ...node, words: view.node, labels: null });
  if (view.node && telling !== told) {
    const lacking = "No node of that name is on this page, so nothing is known of it. Nodes without GPUs are left out.";
    byId("story-name").textContent = printable(node?.name ?? view.node);
    byId("story-text").replaceChildren(node ? story(node, fleet) : element("p.callout", lacking));
  }
  told = telling;
}

const address = () => `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
const remember = () => history.replaceState(history.state, "", address());

// Opening a node adds an entry to the history, which has this as its state, so that Back closes it.
const OPENED = "opened";
let isOpened = history.state === OPENED;

function recall() {
  const hash = location.hash.slice(1);
  const given = new URLSearchParams(hash);
  const closes = isOpened && history.state !== OPENED && view.node && !given.has("node");
  isOpened = history.state === OPENED;
  if (byId(hash)?.matches("main, section")) {
    choose({ at: hash });
  } else if (closes) {
    showNode(""); // all else that was chosen meanwhile stays
    remember();
  } else {
    for (const key in view) view[key] = given.get(key) ?? "";
    draw();
  }
}

let opener;

/** Opens or closes the panel. That reflows the page, so what was chosen is kept where it was. */
function showNode(name) {
  const anchor = opener?.isConnected ? opener : (buttonOf(opener?.dataset.node) ?? stop);
  const top = anchor?.getBoundingClientRect().top;
  view.node = name;
  drawStory();
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
  byId("story-text").scrollTop = 0;
  (name ? byId("story") : anchor)?.focus({ preventScroll: true });
}

function openNode(name, from) {
  if (!view.node) history.pushState(OPENED, ""), (isOpened = true);
  opener = from;
  showNode(name);
  remember();
}

function closeNode() {
  if (isOpened) return history.back();
  showNode("");
  remember();
}

function choose(choices) {
  Object.assign(view, choices);
  remember();
  draw();
}

document.addEventListener("input", ({ target }) => choose({ [target.id]: target.value }));

document.addEventListener("click", (event) => {
  const from = event.target.closest("[data-node], #close, #clear, nav a");
  if (!from || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (from.matches("#clear")) {
    choose({ filter: "", show: "" });
    byId("filter").focus({ preventScroll: true });
  } else if (from.matches("nav a")) {
    choose({ at: from.hash.slice(1) });
    byId(view.at).scrollIntoView();
  } else if (from.matches("#close")) {
    closeNode();
  } else {
    if (from.matches(".node")) moveStop(from);
    openNode(from.dataset.node, from);
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const next = target.matches(".node") && neighbour(target, key);
  if (next) moveStop(next), next.focus();
  else if (key === "Escape" && view.node) closeNode();
  else if (key === "/" && !target.matches("input")) byId("filter").select(), byId("filter").focus();
  else return;
  event.preventDefault();
});

history.scrollRestoration = "manual";
window.addEventListener("popstate", recall);
load(byId("data").textContent);
recall();
byId(view.at)?.scrollIntoView();
