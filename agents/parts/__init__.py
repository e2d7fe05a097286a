"""What can be added to an agent: an explorer, shapers and losses. Each shipped one has a file."""

from .interface import AgentPart, Explorer, Loss, Shaper

__all__ = ["AgentPart", "Explorer", "Loss", "Shaper"]
