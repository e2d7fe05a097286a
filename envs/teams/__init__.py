"""Environments in which several agents act at once. Each agent is a column of the pool."""
