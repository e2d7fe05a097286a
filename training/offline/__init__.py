"""Learning from logs alone, and judging the result by the episodes that were held out."""
