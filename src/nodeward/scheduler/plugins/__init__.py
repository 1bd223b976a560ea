"""One module for each of kube-scheduler's plugins, under its upstream name.

A rule reads the state and changes nothing. To add one, give it a module with `check` or `score`,
and put that in `order`.
"""
