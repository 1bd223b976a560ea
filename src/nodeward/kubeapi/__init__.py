"""The API server."""

from nodeward.kubeapi.listing import read_cluster

__all__ = ["read_cluster"]
