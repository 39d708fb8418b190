"""How records are laid out in a file, whatever they mean: delimited text, JSON, Parquet, XML."""
