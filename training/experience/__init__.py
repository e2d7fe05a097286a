"""What an agent learns from: the latest session, replay, or whole episodes."""
