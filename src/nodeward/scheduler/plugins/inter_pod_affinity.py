"""InterPodAffinity: pods that must or would rather be near, or away from, other pods."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from nodeward.kube.meta import selector_of
from nodeward.kube.pods import Pod, PodTerm
from nodeward.scheduler.cache.arrays import MAX_SCORE, Indices, Numbers
from nodeward.scheduler.cache.matching import PodCounts, PodSet, SelectorIndex
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin, Tally, conflicts
from nodeward.scheduler.state import PodInfo, State

NO_PARTNER = "node(s) didn't match pod affinity rules"
TOO_CLOSE = "node(s) didn't match pod anti-affinity rules"
UNWELCOME = "node(s) didn't satisfy existing pods anti-affinity rules"


class _Term(NamedTuple):
    pods: PodSet
    key: str
    repels: bool
    weight: int | None
    """None if it is required."""

    @property
    def forbids(self) -> bool:
        return self.repels and self.weight is None


def _terms(pod: Pod, state: State) -> tuple[_Term, ...]:
    affinity = pod.spec.affinity
    if affinity.pod_affinity is None and affinity.pod_anti_affinity is None:
        return ()
    given: list[tuple[PodTerm, bool, int | None]] = []
    for repels, rules in [(False, affinity.pod_affinity), (True, affinity.pod_anti_affinity)]:
        if rules:
            given += [(term, repels, None) for term in rules.required]
            given += [(p.pod_affinity_term, repels, p.weight) for p in rules.preferred]
    keys = [key for term, _, _ in given for key in term.match_label_keys + term.mismatch_label_keys]
    own = [pod.labels.get(key) for key in keys]
    return state.remember(
        msgspec.msgpack.encode((__name__, given, pod.namespace, own)),  # replicas share the result
        lambda: tuple(_Term(_pods(term, pod), term.topology_key, r, w) for term, r, w in given),
    )


def _pods(term: PodTerm, pod: Pod) -> PodSet:
    selector = selector_of(term.label_selector).like(pod.labels, term.match_label_keys)
    selector = selector.like(pod.labels, term.mismatch_label_keys, "NotIn")
    if term.namespace_selector is None:
        return PodSet(selector, frozenset(term.namespaces or [pod.namespace]))
    return PodSet(selector, frozenset(term.namespaces), selector_of(term.namespace_selector))


class _Holders:
    """For each term that a pod on a node has, how many such pods each node holds."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._nodes: dict[_Term, Counter[int]] = {}
        self._index: SelectorIndex[tuple[_Term, Counter[int]]] = SelectorIndex()
        for resident in state.in_dump_order:
            affinity = resident.pod.spec.affinity
            if affinity.pod_affinity or affinity.pod_anti_affinity:  # which few have
                self.update(resident, 1)

    def update(self, resident: PodInfo, sign: int) -> None:
        for term in _terms(resident.pod, self._state):
            if (nodes := self._nodes.get(term)) is None:
                nodes = self._nodes[term] = Counter()
                self._index.add(term.pods.selector, (term, nodes))
            nodes[resident.node] += sign
            if not nodes[resident.node]:
                del nodes[resident.node]

    def about(self, pod: Pod) -> list[tuple[_Term, Counter[int]]]:
        if not self._nodes:
            return []
        found, cluster = self._index.candidates(pod.labels), self._state.cluster
        return [(term, nodes) for term, nodes in found if nodes and term.pods.has(pod, cluster)]


def involves(pod: Pod, state: State) -> bool:
    """Say whether it has a term, or a pod on a node has one about it."""
    return bool(_terms(pod, state) or state.index(_Holders).about(pod))


def _holders_near(term: _Term, nodes: Counter[int], state: State) -> Numbers:
    counts = state.zeros()
    counts[list(nodes)] = list(nodes.values())
    return state.topology.domains(term.key).around(counts)


def _targets_near(term: _Term, state: State) -> Numbers:
    return state.topology.domains(term.key).around(state.index(PodCounts).count(term.pods))


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    state, pod = incoming.state, incoming.pod
    required = [term for term in _terms(pod, state) if term.weight is None]
    against = [(term, nodes) for term, nodes in state.index(_Holders).about(pod) if term.forbids]
    if not required and not against:
        return  # so does the scheduler, which then ignores the terms of nominated pods too

    def applies(term: _Term, resident: PodInfo, target: Pod) -> bool:
        labelled = term.key in state.nodes[resident.node].labels
        return labelled and term.pods.has(target, state.cluster)

    def too_close(resident: PodInfo) -> int:
        return sum(term.repels and applies(term, resident, resident.pod) for term in required)

    def unwelcoming(resident: PodInfo) -> int:
        return sum(t.forbids and applies(t, resident, pod) for t in _terms(resident.pod, state))

    if partners := [term for term in required if not term.repels]:
        yield _Partners(incoming, partners).result()
    if avoided := [_targets_near(term, state) for term in required if term.repels]:
        yield conflicts(TOO_CLOSE, sum(avoided, state.zeros()), too_close)
    counts = sum((_holders_near(term, nodes, state) for term, nodes in against), state.zeros())
    if required or counts.any():
        yield conflicts(UNWELCOME, counts, unwelcoming)


class _Partners:
    """One and the same pod must meet all the terms. If none does anywhere, a pod that meets them
    itself may go first."""

    def __init__(self, incoming: Incoming, terms: list[_Term]) -> None:
        self.state, self.terms = incoming.state, terms
        self.counts = self.state.index(PodCounts).count(*(term.pods for term in terms))
        domains = [self.state.topology.domains(term.key) for term in terms]
        self.near = np.min([d.around(self.counts) for d in domains], axis=0)
        self.labelled = np.all([d.labelled for d in domains], axis=0)
        self.anywhere = int(self.counts[np.any([d.labelled for d in domains], axis=0)].sum())
        self.may_lead = self.meets(incoming.pod)

    def meets(self, pod: Pod) -> bool:
        return all(term.pods.has(pod, self.state.cluster) for term in self.terms)

    def result(self) -> FilterResult:
        leads = self.may_lead and not self.anywhere
        return FilterResult({NO_PARTNER: ~self.labelled if leads else self.near == 0}, self._probe)

    def _probe(self, node: int) -> Tally:
        def refuses(change: float) -> bool:
            leads = self.may_lead and self.anywhere + change == 0
            return not self.labelled[node] or not (leads or self.near[node] + change > 0)

        return Tally(NO_PARTNER, 0, lambda resident: self.meets(resident.pod), refuses)


def score(incoming: Incoming, nodes: Indices) -> Numbers | None:
    state, hard = incoming.state, incoming.profile.hard_pod_affinity_weight
    pulls = [
        (term, term.weight, _targets_near(term, state))
        for term in _terms(incoming.pod, state)
        if term.weight is not None
    ]
    pulls += [
        (term, term.weight or hard, _holders_near(term, holders, state))
        for term, holders in state.index(_Holders).about(incoming.pod)
        if not term.forbids and (term.weight or hard)
    ]
    if not pulls or not any(near.any() for _, _, near in pulls):
        return None
    raw = np.zeros(len(nodes))
    for term, weight, near in pulls:
        raw += near.take(nodes) * (-weight if term.repels else weight)
    raw -= raw.min()
    return np.floor(MAX_SCORE * (raw / highest)) if (highest := raw.max()) else raw


PLUGIN = Plugin("InterPodAffinity", filter_nodes, score, weight=2)
