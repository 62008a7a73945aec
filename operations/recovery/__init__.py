"""Backups, and bringing a cluster or its state back from one."""
