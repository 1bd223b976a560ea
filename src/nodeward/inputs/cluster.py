"""Where a cluster comes from, and the scheduler's settings."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nodeward import files
from nodeward.clock import REAL_CLOCK
from nodeward.errors import InputError, NodewardError
from nodeward.health.policy import parse_toml
from nodeward.kube import loading
from nodeward.kube.cluster import Cluster
from nodeward.kube.decoding import without_nulls
from nodeward.kube.site_kinds import SiteKinds, site_kinds_of
from nodeward.scheduler.configuration import parse_profiles
from nodeward.scheduler.profile import DEFAULT_PROFILES, Profiles
from nodeward.scheduler.state import State

if TYPE_CHECKING:
    from nodeward.kubeapi.history import Remembered


def load_site_kinds(path: str | None) -> SiteKinds:
    if not path:
        return {}
    name = files.display_name(path)
    return site_kinds_of(name, parse_toml(name, files.read_text(path)))


class ClusterSource(NamedTuple):
    """Where a Kubernetes cluster is read from: saved files, or else the live cluster."""

    paths: Sequence[str] = ()
    kubeconfig: str | None = None
    context: str | None = None
    scheduler_config: str | None = None
    site_kinds: SiteKinds = {}

    def load(self, *, needs_budgets: bool = False) -> Cluster:
        cluster = self._read(needs_budgets=needs_budgets)
        cluster.site_kinds, cluster.now = self.site_kinds, REAL_CLOCK.now()
        return cluster

    def _read(self, *, needs_budgets: bool) -> Cluster:
        if self.paths:
            if self.kubeconfig or self.context:
                raise NodewardError(
                    "--cluster reads files; it cannot go with --kubeconfig or --context"
                )
            return loading.load_cluster(self.paths)
        from nodeward import kubeapi

        return kubeapi.read_cluster(self.kubeconfig, self.context, needs_budgets=needs_budgets)

    def remembered(self, warn: Callable[[str], None]) -> "Remembered":
        """Read the live cluster's repair records and events."""
        from nodeward.kubeapi import history
        from nodeward.kubeapi.client import Client
        from nodeward.kubeapi.kubeconfig import find_target

        with contextlib.closing(Client(find_target(self.kubeconfig, self.context))) as client:
            return history.read(client, warn)

    def profiles(self) -> Profiles:
        if self.scheduler_config is None:
            return DEFAULT_PROFILES
        from nodeward.kube.yaml_reader import read_yaml

        name = files.display_name(self.scheduler_config)
        documents = read_yaml(name, files.read_text(self.scheduler_config))
        if len(documents) != 1:
            raise InputError(
                name, f"expected one KubeSchedulerConfiguration, found {len(documents)} documents"
            )
        return parse_profiles(name, without_nulls(documents[0].value))

    def state(self, *, needs_budgets: bool = False) -> State:
        profiles = self.profiles()  # first, as a slip in it should not wait for a large cluster
        return State(self.load(needs_budgets=needs_budgets), profiles)
