"""One reader for tables in text, workbooks and Parquet, and a short description of each format."""
