"""The controller, which takes every node's repair one step on in each pass.

Code that knows a cluster manager goes behind `backend.ClusterBackend`, and not here.
"""
