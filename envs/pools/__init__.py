"""Stepping a batch of environments: in turn, in subprocesses, or as one vector environment."""
