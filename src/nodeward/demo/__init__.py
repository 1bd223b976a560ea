"""A small synthetic fleet, with its logs and its history, for `nodeward demo`."""
