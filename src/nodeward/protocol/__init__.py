"""What the agent and the controller store and tell each other."""
