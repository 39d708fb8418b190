"""Tables whose rows merge, and where those rows are kept."""
