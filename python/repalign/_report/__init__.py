"""Results as HTML: tables for a notebook, and whole pages."""
