"""Joins all workers' runs into one history, in which each record counts once."""
