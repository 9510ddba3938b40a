"""One reader for each kind of file; `calderon.data.read` chooses among them."""
