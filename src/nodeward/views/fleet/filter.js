// Which nodes a filter finds.

const SHOWS = {
  person: (node, fleet) => fleet.called.has(node.name),
  repair: (node) => node.repair,
  fault: (node) => node.status || node.gpus || node.events,
  unchecked: (node) => node.unchecked,
};

/** All that a filter can find. Times and other numbers are left out, or `79` would find too much. */
function wordsOf(node) {
  node.words ??= [
    node.name,
    node.aliases,
    node.labels,
    node.owners,
    node.status?.text,
    node.remarks,
    node.repair?.order.text,
    node.gpus?.map((gpu) => [gpu.name, gpu.card, gpu.reasons]),
    node.events?.map((event) => event.what),
    node.work?.map(([name]) => name),
  ].flat(Infinity).join("\n").toLowerCase()
    .replace(/(s?xid) \d+(?: → \d+)+/g, (chain, kind) => chain.replaceAll("→", kind));
  return node.words;
}

/** Finds a node by its name, or by a host name in any case and with any domain. */
function nodeCalled(given, nodes) {
  const [host, short] = [given.toLowerCase(), (name) => name.split(".")[0]];
  const namesOf = ({ name, aliases = [] }) => [name, ...aliases].map((each) => each.toLowerCase());
  const alike = nodes.filter((node) => namesOf(node).some((name) => short(name) === host || name === short(host)));
  return (
    nodes.find(({ name }) => name === given) ??
    nodes.find((node) => namesOf(node).includes(host)) ??
    (alike.length === 1 ? alike[0] : undefined)
  );
}

/**
 * Makes the test for one word of a filter. A node's name, `rack=r1`, `Xid 13`, `wave 1` and
 * `Job/ml/train` must match whole. Any other word may be a part, so that typing narrows the map.
 */
function testFor(term, nodes) {
  const named = nodeCalled(term, nodes);
  if (named) return (node) => node === named;
  if (!/ |=.|\/.+\/./.test(term)) return (node) => wordsOf(node).includes(term);
  const whole = new RegExp(`(?<![\\w.-])${term.replace(/[^\w ]/g, "\\$&")}(?![\\w-]|\\.\\w)`);
  return (node) => whole.test(wordsOf(node));
}

function found(fleet, { filter, show }) {
  const terms = filter.toLowerCase().replace(/\s+/g, " ").match(/\b(?:s?xid|wave) \d+|\S+/g) ?? [];
  const tests = terms.map((term) => testFor(term, fleet.nodes));
  if (Object.hasOwn(SHOWS, show)) tests.push(SHOWS[show]);
  return fleet.nodes.filter((node) => tests.every((test) => test(node, fleet)));
}
