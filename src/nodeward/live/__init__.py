"""The long-running processes: `agent` and `controller`, their loop and their HTTP server.

They only do the I/O. What to do is decided in `health` and `repair`.
"""
