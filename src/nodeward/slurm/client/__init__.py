"""Runs Slurm's commands, and keeps nodeward's messages in a node's fields."""
