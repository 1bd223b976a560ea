"""What a GPU says of itself, in the saved output of nvidia-smi and dcgm-exporter."""

from nodeward.devices.formats import is_device_state, read_device_state

__all__ = ["is_device_state", "read_device_state"]
