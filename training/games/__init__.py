"""Games: who takes which seat, and learning from each player's own moves."""
