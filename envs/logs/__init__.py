"""Reading recorded episodes."""
