"""Learning inside a loop that the user owns. The usual training loop runs on a thread beside it."""
