"""Seeded random clusters, each with one incoming pod, aimed at the scheduler's boundaries.

The generator does a little resource arithmetic in order to aim. No expectation comes from it, and
it shares no code with nodeward.
"""
