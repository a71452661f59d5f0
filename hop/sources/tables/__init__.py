"""CSV, JSON lines and Parquet."""
