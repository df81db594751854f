"""The prediction log's database, and the monitor that aggregates it."""
