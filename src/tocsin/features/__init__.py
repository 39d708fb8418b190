"""A flow's derived fields, its context, and the matrix that a model sees."""
