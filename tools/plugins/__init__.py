"""Pulumi plugins for machines that cannot reach the released ones. See docs/setup.md."""
