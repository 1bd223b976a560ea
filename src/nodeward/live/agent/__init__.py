"""The agent: it watches one node, publishes its health, and carries out tasks on it."""
