"""Rebuild the built-in flow model from the labelled networks and captures in $TOCSIN_DATA."""

import corpus

from tocsin.detection.model import BUILT_IN

if __name__ == "__main__":
    corpus.build().save(BUILT_IN)
    print(f"{BUILT_IN.name}: {BUILT_IN.stat().st_size / 1e6:.2f} MB")
