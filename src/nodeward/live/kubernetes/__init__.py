"""Live repair on Kubernetes: the agent's channel, and the controller's manager."""
