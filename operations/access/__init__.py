"""Giving the user's own programs a way into the cluster and its nodes."""
