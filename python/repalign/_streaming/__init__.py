"""Scores from batches of rows that are seen once."""
