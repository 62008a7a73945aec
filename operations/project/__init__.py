"""The user's project: its stack files, its state, and the credentials that are kept beside them."""
