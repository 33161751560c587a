"""Stand-ins for other libraries' interfaces, on repalign's measures."""
