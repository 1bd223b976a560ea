"""Live repair on Slurm: the back ends of the agent and the controller, and what they store.

Slurm has no conditional write. So each write follows a fresh read, and where two must not both go
ahead, each writes its intent first and then looks for the other's.
"""
