"""`logitserve serve`: the HTTP server process."""
