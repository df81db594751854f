"""One reader for each file format. Each gives the `Contents` of a source."""
