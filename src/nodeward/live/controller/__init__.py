"""The controller: it takes every node's repair one step on in each pass."""
