"""Compiles training sessions for an H100 with no GPU present, and counts their kernel launches."""
