"""The study of how a fleet fails, and the spares that follow from it."""
