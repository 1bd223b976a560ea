"""The values of flags."""

from nodeward.errors import parsed

__all__ = ["parsed"]
