// One node's story.

function story(node, fleet) {
  const badges = [node.status, node.repair?.order].filter(Boolean);
  const remarks = (node.remarks ?? []).map((text) => ({ text, tone: "plain" }));
  return element(
    "div",
    element("p", [...badges, ...remarks].map((each) => [badge(each), " "])),
    cells(node.cells),
    element("p.note", [`GPUs: ${tally(node.cells, fleet.legend) || "unknown"}`, ...node.places].join(" · ")),
    node.unchecked && element("p.callout", prose(node.unchecked)),
    chapter("Repair", node.repair && repairOf(node.repair)),
    chapter(node.repair ? "Timeline" : "Last repair", node.timeline && moments(node.timeline)),
    chapter("Devices", node.gpus?.map(gpuOf) ?? (!node.unchecked && element("p", "No fault is known."))),
    chapter("Events", node.events && moments(node.events)),
    chapter(`${fleet.unit}s`, workOf(node, fleet)),
    chapter("Finished repairs", node.history && moments(node.history)),
  );
}

const chapter = (title, body) => body && [element("h3", title), body];

const repairOf = ({ why, advice = [] }) => [...why, ...advice].map((line) => element("p", prose(line)));

const gpuOf = ({ name, order, reasons, card, wear, steps }) => [
  element("p", element("b", name), " ", badge(order)),
  reasons.map((line) => element("p", prose(line))),
  (wear || card) && element("p.note", wear && `Wear: ${wear}. `, card && `Card: ${card}.`),
  steps &&
    element(
      "details",
      element("summary", "How to do it by hand"),
      element("ol.steps", steps.map((step) => element("li", prose(step)))),
    ),
];

const moments = (list) =>
  element(
    "ol.moments",
    list.map(({ time, what, detail, source }) =>
      element(
        "li",
        element("b", what),
        element("time.note", time),
        detail && element("div", prose(detail)),
        source && element("div.note", source),
      ),
    ),
  );

function workOf({ name, work = [], more_work: more, repair }, { unit, hint }) {
  const fates = work.some(([, , fate]) => fate);
  const rows = work.map(([occupant, gpus, fate, detail]) =>
    element(
      "tr",
      element("td", occupant),
      element("td.number", String(gpus || "")),
      fates && element("td", fate && badge(fate), detail && element("div.note", detail)),
    ),
  );
  const header = [element("th", "Name"), element("th.number", "GPUs"), fates && element("th", "If it is drained")];
  return [
    rows.length && element("table", element("thead", element("tr", header)), element("tbody", rows)),
    more && element("p.note", `${rows.length ? "And " : ""}${counted(more, unit)} without GPUs.`),
    !rows.length && !more && element("p.note", "None is known."),
    rows.length && !repair && hint && element("p.note", prose(hint.replace("NODE", () => name))),
  ];
}
