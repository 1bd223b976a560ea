"""The fault sources."""
