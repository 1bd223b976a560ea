// What the reader has chosen, and keeping the page fresh.

const FIELDS = ["filter", "show", "group"];
const SHOWS = {
  person: (node) => fleet.called.has(node.name),
  repair: (node) => node.repair,
  fault: (node) => node.status || node.gpus || node.events,
  unchecked: (node) => node.unchecked,
};

// The choices live in the address, so that a link or a reload shows the same.
const view = { filter: "", show: "", group: "", node: "" };
let fleet, stop, told;

function load(text) {
  fleet = JSON.parse(text);
  fleet.called = new Set(fleet.called);
  for (const node of fleet.nodes) node.places = [];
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

/** All that a filter can find. Times and other numbers are left out, or `79` would find too much. */
function wordsOf(node) {
  node.words ??= [
    node.name,
    node.places,
    node.status?.text,
    node.remarks,
    node.repair?.order.text,
    node.gpus?.map((gpu) => [gpu.name, gpu.card, gpu.reasons]),
    node.events?.map((event) => event.what),
    node.work?.map(([name]) => name),
  ].flat(Infinity).join("\n").toLowerCase();
  return node.words;
}

function draw() {
  const map = byId("map");
  const focused = map.contains(document.activeElement);
  const terms = view.filter.toLowerCase().match(/s?xid \d+|\S+/g) ?? [];
  const wanted = Object.hasOwn(SHOWS, view.show) ? SHOWS[view.show] : () => true;
  const shown = fleet.nodes.filter((n) => wanted(n) && terms.every((t) => wordsOf(n).includes(t)));
  const chosen = fleet.groupings.find(({ label }) => label === view.group);
  const grouping = view.group === "-" ? undefined : (chosen ?? fleet.groupings.find((g) => g.likely));
  drawMap(map, shown, grouping, fleet);

  const names = new Set(shown.map((node) => node.name));
  for (const row of document.querySelectorAll("[data-row]")) row.hidden = !names.has(row.dataset.row);
  const all = counted(fleet.nodes.length, "node");
  const count = shown.length < fleet.nodes.length ? `${shown.length.toLocaleString("en")} of ${all} shown.` : `${all}.`;
  if (byId("count").textContent !== count) byId("count").textContent = count;
  const values = { ...view, group: grouping?.label ?? "-" };
  for (const id of FIELDS) if (byId(id).value !== values[id]) byId(id).value = values[id];
  moveStop(buttonOf(stop?.dataset.node) ?? map.querySelector(".node"));
  if (focused) stop?.focus({ preventScroll: true });
  drawStory();
}

const buttonOf = (name) => name ? byId("map").querySelector(`[data-node="${CSS.escape(name)}"]`) : null;

/** The map is one stop for the Tab key, however many nodes it has. */
function moveStop(button) {
  if (stop) stop.tabIndex = -1;
  stop = button;
  if (stop) stop.tabIndex = 0;
}

function drawStory() {
  const node = fleet.nodes.find(({ name }) => name === view.node);
  byId("map").querySelector("[aria-current]")?.removeAttribute("aria-current");
  buttonOf(node?.name)?.setAttribute("aria-current", "true");
  byId("story").hidden = !node;
  const telling = JSON.stringify({ ...node, words: "" });
  if (node && telling !== told) byId("story-text").replaceChildren(story(node, fleet));
  told = telling;
}

function remember() {
  const chosen = new URLSearchParams(Object.entries(view).filter(([, value]) => value));
  history.replaceState(null, "", `#${chosen}`);
}

function recall() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (Object.keys(view).some((key) => given.has(key))) {
    for (const key in view) view[key] = given.get(key) ?? "";
  }
  draw();
}

let opener;

function openNode(name, from) {
  view.node = name;
  remember();
  drawStory();
  if (name) {
    opener = from;
    byId("story").scrollTop = 0;
    byId("story").focus();
  } else {
    (opener?.isConnected ? opener : (buttonOf(opener?.dataset.node) ?? stop))?.focus();
  }
}

document.addEventListener("input", ({ target }) => {
  view[target.id] = target.value;
  remember();
  draw();
});

document.addEventListener("click", (event) => {
  const from = event.target.closest("[data-node], #close");
  if (!from || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (from.matches(".node")) moveStop(from);
  openNode(from.dataset.node ?? "", from);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const next = target.matches(".node") && neighbour(target, key);
  if (next) moveStop(next), next.focus();
  else if (key === "Escape" && view.node) openNode("");
  else if (key === "/" && !target.matches("input")) byId("filter").select(), byId("filter").focus();
  else return;
  event.preventDefault();
});

window.addEventListener("hashchange", recall);
load(byId("data").textContent);
recall();
