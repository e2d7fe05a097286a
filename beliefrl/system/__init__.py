"""The process, the machine and the disk. Nothing here knows about reinforcement learning."""
