"""Looking without changing: what `doctor` and `status` find."""
