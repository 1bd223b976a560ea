"""Slurm: its commands, and what they print.

`history` and the modules behind it serve the study, and import polars. The others do not.
"""
