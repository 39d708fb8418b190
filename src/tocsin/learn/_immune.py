"""The cooperative immune algorithm, which breeds antibodies for classes that have few."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tocsin.kernels.hamming import nearest, pack, unpack
from tocsin.learn._genome import Genome
from tocsin.learn._input import Training
from tocsin.learn._parameters import check_choice, check_count, check_range, draw_seed
from tocsin.learn._rows import first_copies, sample_sparing_rare

# Fitness is judged against a sample of the antigens, so that its cost does not grow with the data.
_JUDGING_ANTIGENS = 20_000


class Vaccine(NamedTuple):
    """A string of 0, 1 and wildcards, as packed bits."""

    fixed: np.ndarray
    """Set where the vaccine is not a wildcard."""
    value: np.ndarray

    @classmethod
    def extract(cls, best: np.ndarray, antigens: np.ndarray, certainty: float) -> "Vaccine":
        """Eq. (2) and (3), from rows of booleans: the best antibodies, and their antigens."""
        ones = antigens.mean(axis=0)
        significance = np.where(best, ones, 1 - ones)
        total = significance.sum(axis=0)
        mean = np.divide((significance * best).sum(axis=0), total, out=ones, where=total > 0)
        one, zero = mean > certainty, 1 - mean > certainty
        return cls(*pack(np.array([one | zero, one])))

    def inoculate(self, antibodies: np.ndarray) -> np.ndarray:
        """Eq. (4): take the vaccine's bits, except at its wildcards."""
        return antibodies & ~self.fixed | self.value

    def effect(self, antibodies: np.ndarray, antigens: np.ndarray) -> int:
        """The sum in eq. (5): how many more bits match the nearest antigens after inoculation."""
        before, after = (nearest(s, antigens)[1] for s in (antibodies, self.inoculate(antibodies)))
        return int((before - after).sum())


@dataclass
class Breeder:
    """Algorithm 1, for one class. Its antigens are the bit strings of its training rows."""

    genome: Genome
    antigens: np.ndarray
    foreign: np.ndarray
    """Antigens of the other classes."""
    settings: "ImmuneMixin"
    random: np.random.RandomState
    vaccine_effect: int = 0

    def breed(self, population: np.ndarray, size: int) -> np.ndarray:
        """Give the new antibodies that bring `population` up to at most `size`."""
        n_given = len(population)
        fitness = self.judge(population)[0]
        for _ in range(self.settings.n_generations):
            if len(population) >= size:
                break
            # A third of the new generation is the old one, a third offspring, a third random.
            young = np.vstack([self.offspring(population), self.at_random(len(population))])
            young_fitness, weak = self.judge(young)
            if self.settings.vaccinate and weak.any():
                young[weak] = self.vaccinated(young[weak], population, fitness)
                young_fitness[weak], weak[weak] = self.judge(young[weak])
            # Only the first copy of a string counts, and only if the population lacks it.
            first = first_copies(np.vstack([population, young])) - len(population)
            new = first[first >= 0]
            new = self.random.permutation(new[~weak[new]])[: size - len(population)]
            population = np.vstack([population, young[new]])
            fitness = np.append(fitness, young_fitness[new])
        return population[n_given:]

    def judge(self, antibodies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each antibody's fitness, and whether it is weak.

        Fitness is how many more bits it shares with an antigen of its class than with any other.
        It is weak unless that is above 0 and it matches that antigen within the radius.
        """
        own, foreign = nearest(antibodies, self.antigens)[1], nearest(antibodies, self.foreign)[1]
        return foreign - own, (foreign <= own) | (own > self.settings.tolerance(self.genome))

    def offspring(self, parents: np.ndarray) -> np.ndarray:
        """Cross each parent with a random mate, attribute by attribute, and mutate the child."""
        levels = self.genome.levels(parents)
        mates = levels[self.random.permutation(len(levels))]
        levels = np.where(self.random.random_sample(levels.shape) < 0.5, levels, mates)
        n_levels = self._n_levels()
        step = self.random.normal(0, self.settings.mutation * n_levels, levels.shape)
        moved = np.clip(levels + np.rint(step).astype(np.intp), 0, n_levels - 1)
        # Categories have no order to move along, so they jump, and seldom.
        jumps = self.random.random_sample(levels.shape) < self.settings.mutation
        jumped = np.where(jumps, self.random.randint(n_levels, size=levels.shape), levels)
        is_text = self.genome.is_text[self.genome.columns]
        return self.genome.express(np.where(is_text, jumped, moved))

    def at_random(self, size: int) -> np.ndarray:
        """Antibodies with any value in each attribute."""
        n_levels = self._n_levels()
        return self.genome.express(self.random.randint(n_levels, size=(size, len(n_levels))))

    def vaccinated(
        self, weak: np.ndarray, population: np.ndarray, fitness: np.ndarray
    ) -> np.ndarray:
        """Inoculate weak antibodies, each with one of the vaccines, where that does them good.

        A class may hold unlike kinds of attack, so each vaccine comes from one neighbourhood.
        """
        settings, n_bits = self.settings, self.genome.n_bits
        centres = self.random.permutation(self.antigens)[: settings.n_vaccines]
        home, antigen_home = nearest(population, centres)[0], nearest(self.antigens, centres)[0]
        treatment = self.random.choice(np.unique(home), len(weak))
        for centre in np.unique(treatment):
            members = np.flatnonzero(home == centre)
            ranked = members[np.argsort(-fitness[members], kind="stable")]
            best = population[ranked[: int(np.ceil(settings.elite * len(members)))]]
            antigens = self.antigens[antigen_home == centre]
            vaccine = Vaccine.extract(
                unpack(best, n_bits), unpack(antigens, n_bits), settings.certainty
            )
            patients = treatment == centre
            if (effect := vaccine.effect(weak[patients], antigens)) > 0:
                weak[patients] = vaccine.inoculate(weak[patients])
                self.vaccine_effect += effect
        return self.genome.express(self.genome.levels(weak))

    def _n_levels(self) -> np.ndarray:
        return np.array([len(alleles) for alleles in self.genome.alleles])


class ImmuneMixin:
    """The parameters and steps that `CIRAFID` and `ImmuneSampler` share."""

    n_antibodies: int
    vaccinate: bool
    n_bits: int
    coding: str
    reduce: bool
    radius: float
    n_generations: int
    mutation: float
    n_vaccines: int
    elite: float
    certainty: float
    random_state: Any

    def tolerance(self, genome: Genome) -> float:
        """In how many bits an antibody may differ from an antigen that it matches."""
        share = self.radius / self.n_bits if isinstance(self.radius, Integral) else self.radius
        return (1 - share) * genome.n_bits + 1e-9

    def _check_immune_parameters(self) -> None:
        for name in ("n_antibodies", "n_bits", "n_vaccines"):
            check_count(name, getattr(self, name))
        check_count("n_generations", self.n_generations, 0)
        check_choice("coding", self.coding, ("cuts", "minmax"))
        in_bits = isinstance(self.radius, Integral)
        check_range("radius", self.radius, 0, self.n_bits if in_bits else 1)
        check_range("mutation", self.mutation, 0, 1)
        check_range("elite", self.elite, 0, 1, above=True)
        check_range("certainty", self.certainty, 0.5, 1)

    def _begin(self, data: Training, is_text: np.ndarray) -> None:
        self._random = np.random.RandomState(draw_seed(self.random_state))
        self.genome_ = Genome.fit(data, is_text, self.n_bits, self.coding, self.reduce)

    def _breed(
        self, strings: np.ndarray, label: np.ndarray, bred: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """New antibodies for the small classes, and their classes. Sets `vaccine_effect_`.

        Of the given antibodies, those not `bred` came from traffic and serve as the antigens.
        """
        real = np.flatnonzero(~bred)
        judges = real[sample_sparing_rare(label[real], _JUDGING_ANTIGENS, self._random)]
        size = min(self.n_antibodies, np.bincount(label[real]).max())
        young = [strings[:0]] * n_classes
        self.vaccine_effect_ = np.zeros(n_classes, np.int64)
        for kind in np.unique(label[real]):
            if np.count_nonzero(label == kind) < size:
                antigens, foreign = real[label[real] == kind], judges[label[judges] != kind]
                breeder = Breeder(
                    self.genome_, strings[antigens], strings[foreign], self, self._random
                )
                young[kind] = breeder.breed(strings[label == kind], size)
                self.vaccine_effect_[kind] = breeder.vaccine_effect
        return np.vstack(young), np.repeat(np.arange(n_classes), [len(part) for part in young])
