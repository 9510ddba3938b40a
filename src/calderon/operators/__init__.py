"""Neural operators that know nothing of EIT."""
