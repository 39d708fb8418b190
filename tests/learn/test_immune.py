"""CIRAFID's bit strings, vaccines, breeding and updates, worked by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tocsin import InputError
from tocsin.kernels.hamming import nearest, pack, unpack
from tocsin.learn import CIRAFID, ImmuneSampler
from tocsin.learn._genome import Genome, rough_set_reduct
from tocsin.learn._immune import Breeder, Vaccine
from tocsin.learn._input import Training


def bits(*strings):
    return np.array([[bit == "1" for bit in string] for string in strings])


def spelt(words, n_bits):
    return ["".join(map(str, row)) for row in unpack(np.atleast_2d(words), n_bits).astype(int)]


def vaccine_from(string):
    return Vaccine(*pack(bits(string.replace("0", "1").replace("*", "0"), string)))


def traffic(seed=0, rare=15):
    """A common class, and a rare one set apart by its first twelve columns."""
    random = np.random.default_rng(seed)
    y = np.repeat(["normal", "u2r"], [600, rare])
    marked = (y == "u2r")[:, None] & (np.arange(20) < 12)
    flags = random.random((len(y), 20)) < np.where(marked, 0.95, 0.3)
    X = pl.DataFrame(np.where(flags, "on", "off").tolist(), orient="row")
    return X.with_columns(size=random.integers(0, 50, len(y)) + 30 * (y == "u2r")), y


def test_nearest_equals_a_plain_search():
    random = np.random.default_rng(0)
    strings, among = random.random((40, 130)) < 0.5, random.random((75, 130)) < 0.5
    distances = (strings[:, None] != among).sum(axis=2)
    assert_array_equal(
        nearest(pack(strings), pack(among)), [distances.argmin(axis=1), distances.min(axis=1)]
    )


def test_the_reduct_drops_copies_and_noise():
    a, b, noise = np.array([[x, y, z] for x in (0, 1, 2) for y in (0, 1) for z in (0, 1)]).T
    y = np.where(a == 2, b, a)
    slots = np.column_stack([noise, b, a, a]).astype(np.uint16)
    assert rough_set_reduct(Training(slots, y, np.ones(12))).tolist() == [2, 1]


def genome_of(values, y, coding, n_bits=64):
    data = Training(np.array(values, np.float32)[:, None], np.array(y), np.ones(len(y)))
    return Genome.fit(data, np.array([False]), n_bits, coding, reduce=False)


def test_formula_one_scales_to_a_hundred_and_clips():
    strings = genome_of([10, 210], [0, 1], "minmax").encode(np.array([[10], [84], [999], [-5.0]]))
    assert [int(string, 2) for string in spelt(strings, 7)] == [0, 37, 100, 0]


def test_strings_differ_as_much_as_their_values():
    values, y = np.repeat([1, 10, 100, 1000], 20), np.repeat([0, 1, 2, 3], 20)
    X = np.array([[1], [10], [100], [1000.0]])
    assert spelt(genome_of(values, y, "cuts").encode(X), 3) == ["000", "100", "110", "111"]
    # With one bit to spend, it goes to the cut that halves the classes.
    assert spelt(genome_of(values, y, "cuts", n_bits=1).encode(X), 1) == ["0", "0", "1", "1"]


def test_vaccine_extraction_weighs_genes_by_significance():
    best = bits("1011", "1011", "1011", "1000")
    # A plain mean would give the last two genes 3/4 each. But 4 antigens of 5 have the third,
    # so 3 x 0.8 / (3 x 0.8 + 0.2) = 0.92; and 1 has the fourth, so 0.6 / (0.6 + 0.8) = 0.43.
    antigens = bits("1011", "1010", "1010", "1010", "1000")
    assert_array_equal(Vaccine.extract(best, antigens, 0.8), vaccine_from("101*"))
    assert_array_equal(Vaccine.extract(best, antigens, 0.95), vaccine_from("10**"))


def test_inoculation_keeps_only_the_wildcards():
    inoculated = vaccine_from("10*1*").inoculate(pack(bits("01101", "00000")))
    assert spelt(inoculated, 5) == ["10111", "10010"]


def test_a_vaccine_is_evaluated_by_the_gain_in_affinity():
    weak, antigens = pack(bits("0000", "0101")), pack(bits("1111"))
    assert vaccine_from("11**").effect(weak, antigens) == 2 + 1
    assert vaccine_from("0**0").effect(weak, antigens) == -1


def test_an_antibody_is_weak_if_nearer_another_class_or_outside_the_radius():
    genome = genome_of(np.repeat(range(9), 20), np.repeat(range(9), 20), "cuts")
    own, foreign = pack(bits("11111111")), pack(bits("00000000"))
    antibodies = pack(bits("11111100", "11111000", "11110000"))
    for radius, expected in [(6, [False, True, True]), (0.5, [False, False, True])]:
        breeder = Breeder(genome, own, foreign, CIRAFID(n_bits=8, radius=radius), None)
        fitness, weak = breeder.judge(antibodies)
        assert fitness.tolist() == [4, 2, 0]
        assert weak.tolist() == expected


def test_only_the_rare_class_is_bred_and_every_new_antibody_is_fit():
    model = CIRAFID(1, n_antibodies=200, random_state=0).fit(*traffic())
    found = model.antibodies_
    assert np.count_nonzero(found.label == 1) == 200
    assert set(found.label[found.bred]) == {1}
    own, other = (
        nearest(found.bits[found.bred], found.bits[~found.bred & (found.label == label)])[1]
        for label in (1, 0)
    )
    assert np.all((own > 0) & (own < other) & (own <= 0.15 * model.genome_.n_bits))


def test_vaccination_saves_antibodies_that_rafid_deletes():
    cirafid, rafid = (
        CIRAFID(1, vaccinate=on, n_generations=1, random_state=0).fit(*traffic(rare=60))
        for on in (True, False)
    )
    assert cirafid.vaccine_effect_[1] > 0 == rafid.vaccine_effect_[1]
    assert cirafid.antibodies_.bred.sum() > 1.3 * rafid.antibodies_.bred.sum()


def test_breeding_raises_the_recall_of_a_rare_class():
    X, y = traffic(1, rare=300)
    without, bred = (
        CIRAFID(15, n_generations=n, random_state=0).fit(*traffic(rare=5)).predict(X)
        for n in (0, 8)
    )
    assert np.mean(bred[y == "u2r"] == "u2r") > np.mean(without[y == "u2r"] == "u2r") + 0.1
    assert np.mean(bred[y == "normal"] == "normal") > 0.98


def service_model(**settings):
    model = CIRAFID(5, n_generations=0, radius=1.0, random_state=0, **settings)
    return model.fit([["dns"], ["http"], ["ssh"]] * 10, ["names", "web", "shell"] * 10)


def test_matched_antibodies_stay_young_and_the_rest_age():
    model = service_model().partial_fit([["http"]] * 3, ["web"] * 3)
    found = model.antibodies_.take(np.argsort(model.antibodies_.label))
    assert model.classes_.tolist() == ["names", "shell", "web"]
    assert found.age.tolist() == [1, 1, 0]
    assert found.matches.tolist() == [0, 0, 3]
    assert found.weight.tolist() == [10, 10, 13]


def test_unlabelled_rows_count_only_if_they_match():
    X, y = traffic()
    model = CIRAFID(9, n_generations=0, radius=1.0, random_state=0).fit(X, y)
    before = model.antibodies_
    model.partial_fit(pl.concat([X[:100], traffic(5)[0][:100]]))
    assert len(model.antibodies_.label) == len(before.label)
    assert 90 <= model.antibodies_.weight.sum() - before.weight.sum() <= 101


def test_a_saved_model_learns_a_new_class(reloaded):
    X, y = traffic()
    model = reloaded(CIRAFID(9, n_antibodies=50, random_state=0).fit(X, y))
    silent = X[:20].with_columns(pl.col(pl.String).str.replace("on", "off"), size=0)
    model.partial_fit(silent, ["bot"] * 20)
    assert set(model.predict(silent)) == {"bot"}
    assert model.score(X, y) > 0.98


def test_capacity_evicts_the_oldest_of_the_largest_class():
    X, y = traffic()
    model = CIRAFID(1, n_generations=0, radius=1.0, capacity=115, random_state=0).fit(X, y)
    model.partial_fit(traffic(1)[0][:200], y[:200])
    found = model.antibodies_
    assert len(found.label) == 115
    assert set(found.age[found.label == 0]) == {0}
    assert found.weight[found.label == 1].sum() == 15


def test_a_radius_beyond_the_string_is_refused():
    with pytest.raises(InputError, match=r"^radius: .*at most 92"):
        CIRAFID(n_bits=92, radius=93).fit(*traffic())


def test_the_sampler_appends_rows_that_carry_the_bred_genes():
    X, y = traffic()
    sampler = ImmuneSampler(100, random_state=0)
    X_more, y_more = sampler.fit_resample(X, pl.Series("label", y))
    assert X_more.schema == X.schema
    assert X_more[: len(X)].equals(X)
    assert y_more.name == "label"
    assert y_more[len(X) :].to_list() == ["u2r"] * sampler.n_added_[1]
    strings = sampler.genome_.encode(sampler.encoding_.transform(X_more.filter(y_more == "u2r")))
    assert len(np.unique(strings, axis=0)) == 100


def test_the_sampler_gives_back_the_container_that_it_was_given():
    X, y = traffic()
    expected, labels = ImmuneSampler(40, random_state=0).fit_resample(X, y)
    frame = pd.DataFrame(X.to_dict(as_series=False), index=np.arange(len(X))[::-1])
    frame_more, series = ImmuneSampler(40, random_state=0).fit_resample(frame, pd.Series(y))
    assert frame_more.dtypes.equals(frame.dtypes)
    assert_array_equal(frame_more.to_numpy(), expected.to_numpy())
    assert series.tolist() == labels.tolist()
    array, _ = ImmuneSampler(40, random_state=0).fit_resample(X.to_numpy(), y)
    assert_array_equal(array, expected.to_numpy())
