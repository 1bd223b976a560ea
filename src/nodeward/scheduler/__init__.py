"""kube-scheduler 1.34's default profile, on arrays with one entry for each node.

`state` holds the cluster, `rules` has one module for each plugin, and `cycle` and `preemption`
decide about one pod. `simulation`, `whatif`, `fit` and `allocation` ask questions of those.
"""
