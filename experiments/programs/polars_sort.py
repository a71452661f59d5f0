"""Sorting a file's lines in Polars."""

import sys

import polars as pl

source, folder, *reverse = sys.argv[1:]
lines = pl.scan_lines(source).sort("line", descending=bool(reverse))
lines.sink_csv(f"{folder}/part-0", include_header=False, quote_style="never", mkdir=True)
