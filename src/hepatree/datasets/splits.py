"""Holding patients out of training."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from hepatree.errors import InputError
from hepatree.models.settings import Settings


class Split(Settings):
    kind: Literal["fixed", "k-fold", "leave-one-out"]
    test: tuple[str | int, ...] = ()
    """The patients held out: together if fixed, else one at a time. Leave-one-out defaults to all."""
    folds: Annotated[int, Field(ge=2)] | None = None
    seed: NonNegativeInt = 0
    fold: PositiveInt = 1
    """The one that `train` holds out. `compare` runs them all."""
    patient: re.Pattern[str] | None = None
    """Finds the patient in a case's name, where one has several scans: its first group, or all of it."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.kind == "k-fold") != (self.folds is not None):
            raise ValueError("folds goes with k-fold, which needs it")
        if (self.kind == "fixed" and not self.test) or (self.kind == "k-fold" and self.test):
            raise ValueError("a fixed split needs test, and k-fold takes none")
        return self

    def patient_of(self, case: str) -> str:
        if self.patient is None:
            return _plain(case)
        if (match := self.patient.search(case)) is None:
            raise InputError(f"split.patient does not match case {case}.")
        return _plain(match[min(self.patient.groups, 1)])

    def held_out(self, cases: Sequence[str]) -> list[set[str]]:
        """The names of each fold's test cases."""
        patients = sorted({self.patient_of(case) for case in cases}, key=lambda name: (len(name), name))
        chosen = list(dict.fromkeys(map(_plain, self.test)))
        if unknown := [name for name in chosen if name not in patients]:
            raise InputError(
                f"split.test names {', '.join(unknown)}, but the patients are: {', '.join(patients)}."
            )
        if self.folds:
            if self.folds > len(patients):
                raise InputError(f"{len(patients)} patients cannot fill {self.folds} folds.")
            order = np.random.default_rng(self.seed).permutation(patients).tolist()
            groups = [order[i :: self.folds] for i in range(self.folds)]
        else:
            groups = [chosen] if self.kind == "fixed" else [[name] for name in chosen or patients]
        if self.fold > len(groups):
            raise InputError(f"There is no fold {self.fold}: the split has {len(groups)}.")
        return [{case for case in cases if self.patient_of(case) in group} for group in groups]


def _plain(name: str | int) -> str:
    """1, "1" and "01" are one patient."""
    return re.sub(r"^0+(?=\d+$)", "", str(name).strip())
