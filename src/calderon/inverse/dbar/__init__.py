"""The regularized D-bar method."""
