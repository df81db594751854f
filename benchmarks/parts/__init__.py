"""One module for each part of `benchmarks/run`. Its `run_benchmark()` yields the tables to print."""
