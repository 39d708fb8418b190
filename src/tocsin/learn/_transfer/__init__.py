"""Learning on one domain, the source, to predict on another, the target."""
