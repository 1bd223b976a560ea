"""Reads what scontrol prints about the cluster as it is now, and Slurm's notations."""
