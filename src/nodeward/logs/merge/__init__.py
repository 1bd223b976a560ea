"""Joins all workers' runs into one history: all that needs more than one piece of a log."""
