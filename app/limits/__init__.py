"""The limits on a request and on a worker: size, memory and time."""
