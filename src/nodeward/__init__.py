"""nodeward turns a GPU fleet's kernel logs and its cluster into a safe repair plan.

The command line and its JSON are the public interface. Every submodule is private.
"""

__version__ = "0.1.0"
