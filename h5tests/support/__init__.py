"""What the tests and the Python benchmarks share."""
