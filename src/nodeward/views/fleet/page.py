"""From the view model to HTML."""

import re
from collections import Counter

import msgspec
from markupsafe import Markup, escape

from nodeward.views import html
from nodeward.views.fleet.grouping import groupings, natural
from nodeward.views.fleet.model import Cell, Fleet, Tone
from nodeward.views.page import printable

_LEGEND = {
    Cell.NOW: "repair now",
    Cell.WHEN_IDLE: "repair when idle",
    Cell.LOOK: "inspect",
    Cell.BUSY: "in use",
    Cell.FREE: "free",
    Cell.CLOSED: "out of service",
}
_SCRIPTS = ["elements", "story", "map", "fleet"]
_LEAST_SECONDS, _NODES_A_SECOND = 2, 500
"""A large fleet's page is fetched less often, since the controller has to make it."""


def render(fleet: Fleet) -> str:
    nodes = sorted(fleet.nodes, key=lambda node: natural(node.name))
    calls = sorted(fleet.calls, key=lambda call: list(Tone).index(call.badge.tone))
    data = {
        "nodes": nodes,
        "groupings": groupings([node.name for node in nodes], fleet.labels),
        "called": [name for call in calls for name in (call.node, *call.nodes) if name],
        "legend": _LEGEND,
        "unit": fleet.unit,
        "hint": fleet.hint,
        "refresh": fleet.live * max(_LEAST_SECONDS, len(nodes) // _NODES_A_SECOND),
    }
    return html.render(
        "fleet/fleet.html",
        styles=["fleet/fleet.css"],
        scripts=[f"fleet/{name}.js" for name in _SCRIPTS + ["refresh"] * fleet.live],
        refreshes=fleet.live,
        fleet=fleet,
        calls=calls,
        legend=_LEGEND,
        cells=Counter("".join(node.cells for node in nodes)),
        unchecked=sum(bool(node.unchecked) for node in nodes),
        # Without a "<", no text in it can end the element that holds it.
        data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
        prose=_prose,
    )


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))
