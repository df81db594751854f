"""Tables in and out: CSV, Excel, Parquet and DataFrames, as typed record batches."""
