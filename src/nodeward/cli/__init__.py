"""The command line: one small module for each command, which reads flags, calls and prints."""

from nodeward.cli.app import main

__all__ = ["main"]
