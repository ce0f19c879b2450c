"""Fits, saves, checks and applies repair plans. `load` and what it imports stay free of DuckDB and pyarrow."""
