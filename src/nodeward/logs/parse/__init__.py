"""Reads one stream's lines into rows, and folds those into runs. Each worker does this alone."""
