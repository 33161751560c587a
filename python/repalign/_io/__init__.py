"""Reading activations, and writing and reading scores."""
