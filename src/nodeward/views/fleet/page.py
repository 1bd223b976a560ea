"""Renders the view model as HTML, with the data from which the page's script draws the map."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import msgspec
from markupsafe import Markup, escape

from nodeward.views import html
from nodeward.views.fleet.model import FleetSummary, GpuCell, Tone, ViewModel
from nodeward.views.page import printable

_LEGEND = {
    GpuCell.NOW: "repair now",
    GpuCell.WHEN_IDLE: "repair when idle",
    GpuCell.LOOK: "inspect",
    GpuCell.BUSY: "in use",
    GpuCell.FREE: "free",
    GpuCell.CLOSED: "out of service",
}
_LIKELY = [
    "rack",
    "block|clique|switch|leaf",
    "zone",
    "partition|pool|group",
    "product|model|gpu type",
]
_MOST_GROUPINGS = 12
_SCRIPTS = ["elements", "story", "map", "filter", "fleet"]
_LEAST_SECONDS, _NODES_A_SECOND = 2, 500
"""A large fleet's page is fetched less often, since the controller has to make it."""


def render(fleet: FleetSummary) -> str:
    nodes = sorted(fleet.nodes, key=lambda node: _natural(node.name))
    alerts = sorted(fleet.alerts, key=lambda a: (bool(a.node), list(Tone).index(a.badge.tone)))
    names = [node.name for node in nodes]
    data = {
        "nodes": nodes,
        "groupings": groupings(names, fleet.labels),
        "labels": searchable(names, fleet.labels),
        "called": [name for alert in alerts for name in (alert.node, *alert.nodes) if name],
        "legend": _LEGEND,
        "unit": fleet.unit,
        "hint": fleet.hint,
        "refresh": max(_LEAST_SECONDS, len(nodes) // _NODES_A_SECOND) if fleet.live else 0,
    }
    scripts = [*_SCRIPTS, "refresh"] if fleet.live else _SCRIPTS
    return html.render(
        "fleet/fleet.html",
        styles=["fleet/fleet.css"],
        scripts=[f"fleet/{name}.js" for name in scripts],
        refreshes=fleet.live,
        fleet=fleet,
        alerts=alerts,
        legend=_LEGEND,
        cells=Counter("".join(node.cells for node in nodes)),
        unchecked=sum(bool(node.unchecked) for node in nodes),
        # Without a "<", no text in it can end the element that holds it.
        data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
        prose=_prose,
        link=_link,
    )


def _prose(text: str, nodes: Sequence[str] = ()) -> Markup:
    """Mark up a sentence: what is in backticks as code, and these nodes' names as links."""
    names = set(nodes)

    def marked(part: str) -> Markup:
        if len(part) > 2 and part[0] == part[-1] == "`":
            return Markup("<code>{}</code>").format(printable(part[1:-1]))
        return _link(part) if part in names else escape(printable(part))

    return Markup().join(map(marked, re.split(r"(`[^`]+`|[\w-]+(?:\.[\w-]+)*)", text)))


def _link(node: str) -> Markup:
    form = Markup('<a class="name" href="#node={}" data-node="{}">{}</a>')
    return form.format(quote(node, safe="", errors="replace"), node, printable(node))


def searchable(
    names: Sequence[str], labels: Mapping[str, Mapping[str, str]]
) -> dict[str, list[int] | None]:
    """Map each `key=value` to the places of its nodes, or to None if all have it.

    One of Slurm's labels can list several values.
    """
    places: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(names):
        for key, values in labels.get(name, {}).items():
            for value in values.split(","):
                places[f"{key}={value}"].append(place)
    return {label: None if len(own) == len(names) else own for label, own in places.items()}


class Grouping(ViewModel, frozen=True):
    """A label by which the map can be grouped."""

    label: str
    groups: list[tuple[str, list[int]]]
    """Each value with the places of its nodes. Those without the label are in none."""
    likely: bool
    """Whether it will do unasked. Any other label may come and go, as during a repair."""


def groupings(names: Sequence[str], labels: Mapping[str, Mapping[str, str]]) -> list[Grouping]:
    """List the labels that neither join all nodes nor part them all, the likeliest first."""
    found: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, name in enumerate(names):
        for key, value in labels.get(name, {}).items():
            found[key][value].append(place)
    useful = [key for key in found if 1 < max(map(len, found[key].values())) < len(names)]
    useful.sort(key=lambda key: (_rank(key), -sum(map(len, found[key].values())), key))
    return [_grouping(key, found[key]) for key in useful[:_MOST_GROUPINGS]]


def _grouping(label: str, places: Mapping[str, list[int]]) -> Grouping:
    groups = sorted(places.items(), key=lambda group: _natural(group[0]))
    return Grouping(label, groups, likely=_rank(label) < len(_LIKELY))


def _rank(key: str) -> int:
    name = key.rpartition("/")[2]
    return next((n for n, word in enumerate(_LIKELY) if re.search(word, name, re.I)), len(_LIKELY))


def _natural(name: str) -> str:
    """Make a key by which gpu-9 sorts before gpu-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
