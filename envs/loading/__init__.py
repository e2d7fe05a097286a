"""From a name to an environment or a controller."""
