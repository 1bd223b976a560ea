"""Joins the stages: each function takes what a user names and returns a command's whole result.

Import the modules by name. Nothing is gathered here, so that `scan` never pays for numpy.
"""
