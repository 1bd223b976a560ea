"""The agent, which watches one node, publishes its health and carries out tasks on it.

Code that knows a cluster manager goes behind `backend.AgentBackend`, and not here.
"""
