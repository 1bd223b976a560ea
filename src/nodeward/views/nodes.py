"""`nodeward nodes`"""

from collections import Counter
from collections.abc import Mapping, Sequence

from nodeward.kube.quantity import CPU, MEMORY, approximately, is_gpu
from nodeward.scheduler.allocation import Allocation, NodeAllocation
from nodeward.views import data
from nodeward.views.one_node import bar, percent_of, remarks_on, show_node
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import counted, some_of


def show(page: Page, result: Allocation) -> None:
    if len(result.nodes) == 1 and isinstance(order := result.nodes[0].eviction_order, list):
        show_node(page, result.nodes[0], order)
        return
    totals = {side: _total(result.nodes, side) for side in ("allocatable", "requests", "limits")}
    page.say(_answer(result.nodes, totals["allocatable"], totals["requests"]), Style.BOLD)
    page.gap()
    # The worst first only where some must be left out.
    nodes = result.nodes[: page.limit(50)]
    if len(nodes) < len(result.nodes):
        nodes = sorted(result.nodes, key=_trouble, reverse=True)[: len(nodes)]
    rows = [
        [
            node.name,
            *_row(node.pods, node.allocatable, node.requests, node.limits),
            remarks_on(node),
        ]
        for node in nodes
    ]
    rows.append(
        [Span("all", Style.BOLD), *_row(sum(n.pods for n in result.nodes), *totals.values()), ""]
    )
    header = ["NODE", ">PODS", "CPU REQUESTS", "", ">LIMITS", "MEMORY REQUESTS", "", ">LIMITS"]
    if page.narrow:
        header = [f">{title.split()[0]}" if "REQUESTS" in title else title for title in header]
        rows = [list(map(_without_bar, row)) for row in rows]
    page.table(rows, [*header, "GPUS" * any(map(is_gpu, totals["allocatable"])), ""])
    page.rest(len(result.nodes), page.limit(50))


def _total(nodes: Sequence[NodeAllocation], side: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for node in nodes:
        total.update(getattr(node, side))
    return total


def _answer(
    nodes: Sequence[NodeAllocation], allocatable: Counter[str], requests: Counter[str]
) -> str:
    shares = [
        f"{percent_of(requests[name], allocatable[name])}% of {word}"
        for name, word in [(CPU, "CPU"), (MEMORY, "memory")]
    ]
    if gpus := sum(count for name, count in allocatable.items() if is_gpu(name)):
        shares.append(
            f"{sum(n for name, n in requests.items() if is_gpu(name)):,} of {counted(gpus, 'GPU')}"
        )
    answer = f"{counted(len(nodes), 'node')}: {some_of(shares)} requested."
    for side, why in [
        ("withdrawn", "by the device plugin"),
        ("stranded", "for lack of CPU or memory"),
    ]:
        if count := _total(nodes, side).total():
            answer += f" {counted(count, 'GPU')} {side} {why}."
    return answer


def _trouble(node: NodeAllocation) -> tuple[int, bool, int]:
    fullest = max(
        percent_of(node.requests[name], node.allocatable.get(name, 0)) for name in (CPU, MEMORY)
    )
    return sum(node.withdrawn.values()) + sum(node.stranded.values()), not node.ready, fullest


def _without_bar(cell: Cell) -> Cell:
    return cell._replace(text=cell.text.lstrip("█░ ")) if isinstance(cell, Span) else cell


def _row(
    pods: int,
    allocatable: Mapping[str, int],
    requests: Mapping[str, int],
    limits: Mapping[str, int],
) -> list[Cell]:
    cells: list[Cell] = [f"{pods:,}"]
    for name in (CPU, MEMORY):
        whole, requested = allocatable.get(name, 0), requests.get(name, 0)
        figures = f"{approximately(name, requested)}/{approximately(name, whole)}"
        cells += [
            bar(percent_of(requested, whole)),
            figures,
            f"{percent_of(limits.get(name, 0), whole)}%",
        ]
    gpus = [
        f"{requests.get(name, 0):,}/{count:,} {name.rpartition('/')[2]}".removesuffix(" gpu")
        for name, count in sorted(allocatable.items())
        if is_gpu(name) and (count or requests.get(name))
    ]
    return [*cells, ", ".join(gpus)]


def as_csv(result: Allocation) -> str:
    names = list(dict.fromkeys(name for node in result.nodes for name in node.requests))
    sides = [(side, name) for name in names for side in ("allocatable", "requests", "limits")]
    rows = (
        [
            node.name,
            node.pods,
            *(getattr(node, side).get(name, 0) for side, name in sides),
            sum(node.withdrawn.values()),
            sum(node.stranded.values()),
        ]
        for node in result.nodes
    )
    return data.as_csv(
        ["name", "pods", *(f"{name} {side}" for side, name in sides), "withdrawn", "stranded"], rows
    )
