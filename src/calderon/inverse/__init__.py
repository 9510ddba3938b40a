"""From boundary data to conductivity."""
