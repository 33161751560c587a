"""One input to a comparison: its array, its preprocessing, and the views prepared from it."""
