"""Recognises and reads what users hand in: clusters, inventories, outages, usage and repairs."""
