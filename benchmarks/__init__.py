"""Speed and memory, beside the usual ways to do the same work."""
