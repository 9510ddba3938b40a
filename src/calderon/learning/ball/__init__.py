"""Training models for the unit ball."""
