"""Add-ons, offline."""
