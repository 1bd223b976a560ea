"""Files to typed Kubernetes objects, and what can be said of one object by itself.

Objects hold only the fields that nodeward reads. A snapshot is those objects written out again,
so a field that is not declared in this package can never leak into one.
"""
