"""Requests and limits: what will hurt (`audit`), and the right numbers (`rightsize`).

Both work on subjects, which are workloads with their manifest, their pods and their usage.
"""
