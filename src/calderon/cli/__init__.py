"""Argument parsing for the `calderon` command."""
