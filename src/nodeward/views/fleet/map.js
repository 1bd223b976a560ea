// The map: one button for each node, in groups.

const MOST_NAMED = 160; // beyond this, nodes lose their names so that the fleet fits a screen
const TONES = ["bad", "wait", "info", "good", "plain"];

const toneOf = (node) => (node.repair?.order ?? node.status)?.tone;
const rankOf = (node) => (node.status ? TONES.indexOf(toneOf(node)) : TONES.length);

/** `[title, nodes]` for each group that has any of `shown`. */
function groupsOf(shown, grouping, nodes, dense) {
  if (!grouping) {
    const size = dense ? 32 : 8;
    return Array.from({ length: Math.ceil(shown.length / size) }, (_, number) => {
      const run = shown.slice(number * size, (number + 1) * size);
      return [dense ? run[0].name : `From ${run[0].name}`, run];
    });
  }
  const left = new Set(shown);
  const groups = grouping.groups.map(([value, places]) => [
    dense ? value : `${grouping.label.split("/").at(-1)} ${value}`,
    places.map((place) => nodes[place]).filter((node) => left.delete(node)),
  ]);
  return [...groups, ["No such label", [...left]]].filter(([, members]) => members.length);
}

function nodeButton(node, legend, dense) {
  const button = element(
    `button.node${node.status ? `.marked.${toneOf(node)}` : ""}${node.unchecked ? ".unchecked" : ""}`,
    !dense && [element("b", node.name), node.status && [" ", element("small", node.status.text)]],
    cells(node.cells),
  );
  const words = [node.status?.text, node.unchecked && "not checked", tally(node.cells, legend)];
  button.title = button.ariaLabel = printable(`${node.name}: ${words.filter(Boolean).join("; ")}`);
  button.dataset.node = node.name;
  button.tabIndex = -1;
  return button;
}

// Each group's box by all that it shows, so that a refresh rebuilds only those that changed.
let boxes = new Map();

function drawMap(map, shown, grouping, fleet) {
  const dense = shown.length > MOST_NAMED;
  const groups = groupsOf(shown, grouping, fleet.nodes, dense);
  if (dense) {
    const worst = new Map(groups.map((g) => [g, g[1].reduce((r, n) => Math.min(r, rankOf(n)), 9)]));
    groups.sort((one, other) => worst.get(one) - worst.get(other));
  }
  const known = boxes;
  boxes = new Map();
  for (const [title, members] of groups) {
    const looks = members.map((n) => [n.name, n.cells, n.status?.text, toneOf(n), !n.unchecked]);
    const key = JSON.stringify([title, dense, looks]);
    boxes.set(key, known.get(key) ?? groupBox(title, members, fleet.legend, dense));
  }
  const longest = shown.reduce((most, node) => Math.max(most, node.name.length), 6);
  map.style.setProperty("--letters", Math.min(longest, 50));
  map.classList.toggle("dense", dense);
  for (const [key, box] of known) if (!boxes.has(key)) box.remove();
  let next = map.firstElementChild;
  for (const box of boxes.values()) {
    if (box === next) next = next.nextElementSibling;
    else map.insertBefore(box, next);
  }
}

function groupBox(title, members, legend, dense) {
  const marked = members.filter((node) => node.status).length;
  const wide = members.length > (dense ? 72 : 18);
  const count = marked ? `${marked} faulty` : (wide || !dense) && counted(members.length, "node");
  const heading = element("h3", element("span", title), " ", element("span.note", count));
  heading.title = printable(title);
  if (wide && dense) members.sort((one, other) => rankOf(one) - rankOf(other));
  return element(
    wide ? "section.group.wide" : "section.group",
    heading,
    element("div.nodes", members.map((node) => nodeButton(node, legend, dense))),
  );
}

/** The button that a key leads to. Page Up and Page Down go from group to group. */
function neighbour(button, key) {
  const all = [...button.closest("#map").querySelectorAll(".node")];
  const group = button.closest(".group");
  const place = all.indexOf(button);
  const column = [...button.parentNode.children].filter((b) => b.offsetLeft === button.offsetLeft);
  const moves = {
    ArrowRight: () => all[place + 1],
    ArrowLeft: () => all[place - 1],
    ArrowDown: () => column[column.indexOf(button) + 1] ?? moves.PageDown(),
    ArrowUp: () => column[column.indexOf(button) - 1] ?? group.previousSibling?.lastChild.lastChild,
    PageDown: () => group.nextSibling?.querySelector(".node"),
    PageUp: () => group.previousSibling?.querySelector(".node"),
    Home: () => all[0],
    End: () => all.at(-1),
  };
  return moves[key]?.();
}
