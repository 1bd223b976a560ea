"""The study of how a fleet fails, and the spares that follow from it. Nothing here reads a file.

`study` takes the `inputs`, matches them to a `fleet`, runs the `analyses` and returns a `report`.
"""
