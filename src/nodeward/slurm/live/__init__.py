"""The agent's channel and the controller's manager on Slurm.

Slurm has no conditional write. So each write follows a fresh read, and where two must not both go
ahead, each writes its intent first and then looks for the other's.
"""
