"""How verdicts revise the opinion of the default detector's base."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tocsin.kernels.detector_base import Forest
from tocsin.kernels.detector_space import Space, gaps

MUTED = np.float32(0.2)  # what is left of the base's score on a muted row

# The layer's forest has an output for each class, and then these three.
EXTRA_OUTPUTS = 3
ANY_ATTACK = -3  # a verdict that named no family
BENIGN_PROTOTYPE = -2
ATTACK_PROTOTYPE = -1

FIRST_REACH = 0.5  # how far a lone verdict carries, as a distance between `Space.points`
_BOUNDLESS = 2.5  # a reach that is not worth checking
_MOST_LEAN = 0.4  # below a half, so that prototypes alone never overrule a sure base


class Opinion(NamedTuple):
    """What the detector makes of some rows."""

    score: np.ndarray  # above 0.5 for an attack
    families: np.ndarray  # shares of the attack classes, shape (classes - 1, rows)
    base_attack: np.ndarray  # the decision before any verdict
    known: np.ndarray  # whether the base's forest or the verdicts recognise an attack
    novel: np.ndarray  # evidence of being unlike benign training rows
    taught: np.ndarray  # how much of the say the verdicts have, 0 to 1


@dataclass(frozen=True, eq=False)
class Layer:
    """The verdicts so far, and a forest grown on them together with the base's prototypes.

    A leaf that holds a verdict votes for it. One that holds a prototype leaves the row to the base.
    """

    rows: np.ndarray  # encoded
    verdicts: np.ndarray  # classes, or ANY_ATTACK
    anchors: np.ndarray  # positions of rows that are unlike each other, and between them like all
    forest: Forest

    def __post_init__(self) -> None:
        named = self.verdicts[self.verdicts != ANY_ATTACK]
        if not (
            self.rows.ndim == 2
            and self.rows.dtype == np.float32
            and self.verdicts.shape == (len(self.rows),)
            and self.verdicts.dtype == self.anchors.dtype == np.int32
            and np.all((named >= 0) & (named < self.n_classes))
            and self.anchors.ndim == 1
            and np.all((self.anchors >= 0) & (self.anchors < len(self.rows)))
            and self.forest.trees.column.max() <= self.rows.shape[1]
        ):
            raise ValueError("the verdicts are not usable")

    @property
    def n_classes(self) -> int:
        return self.forest.shares.shape[1] - EXTRA_OUTPUTS

    def revise(
        self, base: Opinion, matrix: np.ndarray, inputs: np.ndarray, muted: np.ndarray, space: Space
    ) -> Opinion:
        """The opinion after verdicts. `inputs` holds each row's positions and known evidence."""

        def in_doubt(votes: np.ndarray) -> np.ndarray:
            opinion = self._mix(base, votes, muted)
            lead = np.maximum(1 - opinion.score, opinion.score * opinion.families.max(axis=0))
            return lead < 0.93

        votes = self.forest.vote(inputs, in_doubt)
        self._limit_reach(votes, base, matrix, space)
        return self._mix(base, votes, muted)

    def _limit_reach(
        self, votes: np.ndarray, base: Opinion, matrix: np.ndarray, space: Space
    ) -> None:
        """Hand back to the base the votes that would overrule it far from any such verdict.

        A tree carries a verdict until something stops it, so a few benign ones would clear every
        strange row. The reach grows with the verdicts, and fastest with those of the other kind,
        which give the trees somewhere to stop.
        """
        is_attack = self.verdicts[self.anchors] != 0
        for attack, outputs in ((False, slice(1)), (True, slice(1, BENIGN_PROTOTYPE))):
            anchors = self.anchors[is_attack == attack]
            reach = FIRST_REACH * (1 + len(anchors) / 15 + (len(is_attack) - len(anchors)) / 2)
            if reach >= _BOUNDLESS:
                continue
            rows = np.flatnonzero((base.base_attack != attack) & (votes[outputs].sum(axis=0) > 0.1))
            points = space.points(np.vstack([self.rows[anchors], matrix[rows]]))
            gap = gaps(points[len(anchors) :], points[: len(anchors)])
            # Coarse steps keep a row's score free of the rounding of its batch's matrix product.
            lost = votes[outputs, rows] * (np.rint(np.clip(2 * gap / reach - 1, 0, 1) * 16) / 16)
            votes[outputs, rows] -= lost
            votes[BENIGN_PROTOTYPE if attack else ATTACK_PROTOTYPE, rows] += lost.sum(axis=0)

    def _mix(self, base: Opinion, votes: np.ndarray, muted: np.ndarray) -> Opinion:
        """Verdicts keep their votes, and those of prototypes are cast mostly as the base would."""
        left = votes[BENIGN_PROTOTYPE] + votes[ATTACK_PROTOTYPE]
        # Trees grown with verdicts split on what matters here, so their prototypes earn some say.
        lean = np.float32(_MOST_LEAN * len(self.anchors) / (len(self.anchors) + 10))
        resembles = np.where(muted, MUTED, np.float32(1)) * votes[ATTACK_PROTOTYPE]
        unnamed = votes[ANY_ATTACK] + (1 - lean) * left * base.score + lean * resembles
        families = votes[1:ANY_ATTACK] + base.families * (unnamed + np.float32(1e-7))
        total = families.sum(axis=0)
        return base._replace(
            score=np.minimum(total, 1),
            families=families / total,
            known=base.known | (votes[1:BENIGN_PROTOTYPE].sum(axis=0) > 0.5),
            taught=1 - left,
        )
