"""Clinical tables: reading them, storing them as given, and matching their rows to images."""
