"""A simulation of kube-scheduler's default profile, on arrays with one entry for each node.

`state` holds the cluster and its version's `features`. `framework` says what a plugin is, and
`plugins` has one module for each. `cycle` and `preemption` decide about one pod or one group.
`simulation`, `whatif`, `fit` and `allocation` ask questions of those. Nothing here does I/O.
"""
