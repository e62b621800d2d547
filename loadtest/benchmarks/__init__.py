"""Benchmarks. Each runs as `python -m skydew.loadtest.benchmarks.NAME`, on an otherwise idle machine."""
