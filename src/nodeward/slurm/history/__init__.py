"""Reads Slurm's records of past jobs and outages, for the study. Only this part imports polars."""
