"""Benchmarks that run HOP and its peers side by side and check that their answers agree."""
