"""What `make bench` measures. benchmarks/README.md has the method, docs/speed.md the figures."""
