"""Users' Talos patches, read without talosctl: what they may not touch, and what Talos takes and then fails at."""
