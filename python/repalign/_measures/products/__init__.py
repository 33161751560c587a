"""What the engines compute for pairs, and when a float32 answer must be redone."""
