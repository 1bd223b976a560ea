"""Finds log files, unpacks them, and cuts them into blocks and shares of work."""
