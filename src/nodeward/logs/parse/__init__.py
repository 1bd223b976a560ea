"""Reads one stream's lines into rows and folds them into runs: all that needs no other file."""
