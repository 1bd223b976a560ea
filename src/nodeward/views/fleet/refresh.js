// A live page fetches itself again, and takes over only what has changed.

const PATIENCE = 15_000;
const policyOf = (page) => page.match(/Content-Security-Policy" content="([^"]*)/)?.[1].replaceAll("&#39;", "'");
const regions = (page) => [...page.querySelectorAll("[data-fresh]")];
const served = new Map(regions(document).map((region) => [region.id, region.innerHTML]));
let lastData = byId("data").textContent;

async function refresh() {
  const reply = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE) });
  const text = await reply.text();
  if (!reply.ok || !policyOf(text)) throw new Error(`status ${reply.status}`);
  // Another policy means another script: the controller has been upgraded.
  if (policyOf(text) !== policyOf(document.head.innerHTML)) return location.reload();
  const page = new DOMParser().parseFromString(text, "text/html");
  const changed = regions(page).filter((region) => region.innerHTML !== served.get(region.id));
  changed.forEach(takeOver);
  const data = page.getElementById("data").textContent;
  if (data !== lastData) load(data);
  if (data !== lastData || changed.some(({ id }) => id === "stages")) draw();
  lastData = data;
}

function takeOver(fresh) {
  const region = byId(fresh.id);
  const focused = region.contains(document.activeElement) && document.activeElement;
  served.set(fresh.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  const name = focused && focused.dataset.node;
  if (name) region.querySelector(`[data-node="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh(), (byId("stale").hidden = true);
  } catch {
    const since = document.querySelector("#source time").textContent;
    byId("stale").textContent = `The controller does not answer. This is the fleet as of ${since}.`;
    byId("stale").hidden = false;
  }
  setTimeout(keepFresh, fleet.refresh * 1000);
}

setTimeout(keepFresh, fleet.refresh * 1000);
