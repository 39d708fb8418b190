import numpy as np

from tocsin.learn import AdaptiveDetector


def test_a_few_benign_lookalikes_do_not_hide_a_known_attack():
    rng = np.random.default_rng(0)
    benign = rng.integers(0, 100, (6000, 6)).astype(float)
    attacks = np.full((3000, 6), 50.0) + rng.normal(0, 0.01, (3000, 6))
    benign[:40] = attacks[:40] + rng.normal(0, 0.01, (40, 6))
    X, y = np.vstack([benign, attacks[:2000]]), ["normal"] * 6000 + ["dos"] * 2000
    model = AdaptiveDetector().fit(X, y)
    assert (model.predict(attacks[2000:]) == "dos").mean() > 0.95
    assert (model.predict(rng.integers(0, 100, (2000, 6))) == "dos").mean() < 0.025
