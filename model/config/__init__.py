"""The stack file as people write it: one strict model for each section, with a description for each key."""
