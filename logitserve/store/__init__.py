"""The stored versions of each model: reading, publishing and migrating them."""
