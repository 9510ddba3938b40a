"""From conductivity to boundary data."""
