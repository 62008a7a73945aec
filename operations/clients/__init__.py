"""Talking to nodes, APIs and local programs."""
