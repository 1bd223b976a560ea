"""`nodeward.load_cluster`"""

from datetime import tzinfo
from typing import NamedTuple

from nodeward.errors import NodewardError
from nodeward.health import Scan
from nodeward.inputs.cluster import ClusterSource
from nodeward.kube import cluster as kube
from nodeward.kube.objects import Node
from nodeward.library import values
from nodeward.library.values import Path, Paths, Zone
from nodeward.scheduler.profile import Profiles
from nodeward.scheduler.state import State
from nodeward.slurm.loading import SlurmSource, with_cards
from nodeward.slurm.model import SlurmCluster
from nodeward.slurm.parse.formats import any_is_slurms
from nodeward.words import counted


class _Kubernetes(NamedTuple):
    objects: kube.Cluster
    scoring: Profiles

    def load(self) -> kube.Cluster:
        return self.objects

    def profiles(self) -> Profiles:
        return self.scoring


class Cluster:
    """A cluster as it was when `load_cluster` read it. No question changes it."""

    def __init__(self, loaded: _Kubernetes | SlurmCluster, zone: tzinfo | None) -> None:
        self._loaded, self._zone = loaded, zone

    @property
    def manager(self) -> str:
        """`kubernetes` or `slurm`."""
        return "slurm" if isinstance(self._loaded, SlurmCluster) else "kubernetes"

    @property
    def nodes(self) -> list[str]:
        """Their names, sorted."""
        if isinstance(self._loaded, SlurmCluster):
            return sorted(node.name for node in self._loaded.nodes)
        return sorted(self._loaded.objects.all(Node))

    def __repr__(self) -> str:
        return f"<nodeward.Cluster: {self.manager}, {counted(len(self.nodes), 'node')}>"

    def _kubernetes(self, question: str) -> _Kubernetes:
        if isinstance(self._loaded, SlurmCluster):
            raise NodewardError(
                f"{question} asks kube-scheduler's rules, and this cluster is Slurm's"
            )
        return self._loaded

    def _for_plan(self, scan: Scan) -> State | SlurmCluster:
        loaded = self._loaded
        return with_cards(loaded, scan) if isinstance(loaded, SlurmCluster) else State(*loaded)


def load_cluster(
    paths: Paths | None = None,
    *,
    kubeconfig: Path | None = None,
    context: str | None = None,
    slurm: bool = False,
    scheduler_config: Path | None = None,
    timezone: Zone = None,
) -> Cluster:
    """Read a cluster once, to ask it many questions.

    `paths` are snapshots, or saved output of kubectl or scontrol. Without them the live cluster is
    read: the one that kubectl would find, or with `slurm`, scontrol's. `timezone` is that of the
    times in scontrol's saved output.
    """
    given, zone = [] if paths is None else values.paths(paths), values.zone(timezone)
    if paths is not None and not given:
        raise NodewardError("no files were given")
    if slurm or any_is_slurms(given):
        if kubeconfig or context:
            raise NodewardError("kubeconfig and context are for Kubernetes, not for Slurm")
        return Cluster(SlurmSource(given, zone).load(), zone)
    source = ClusterSource(given, values.path(kubeconfig), context, values.path(scheduler_config))
    profiles = source.profiles()
    return Cluster(_Kubernetes(source.load(needs_budgets=True), profiles), zone)
