"""The loops of the agent and the controller."""
