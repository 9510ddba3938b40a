"""The `calderon` command. `main` starts it, and `commands` calls the public functions."""
