"""From a sound config to a Plan. Each module checks one subject across keys, and fills in its defaults."""
