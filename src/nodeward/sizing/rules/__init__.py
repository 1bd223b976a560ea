"""One module for each rule of the audit.

A rule has a `NAME`, the inputs that it `NEEDS`, and a `check` that yields findings. Its docstring
is its description. To add one, list it in `audit.RULES`.
"""
