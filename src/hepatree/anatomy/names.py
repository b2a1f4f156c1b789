"""The vessels' names, from the trees' shape and the segments that their branches lie in and serve.

The three major vessels of a tree are chosen together, as the subtrees that share no branch and best cover
their segments. So a stray subtree or an odd order of forks moves no name. The lesser vessels follow.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np

from hepatree.anatomy.tree import Tree
from hepatree.structures import HEPATIC, PORTAL

type PortalVariant = Literal["bifurcation", "trifurcation", "right posterior first", "other"]


class Major(NamedTuple):
    vein: int
    serves: Mapping[int, float]
    """The share of each segment that it usually serves."""
    core: tuple[int, ...]
    least_core: float
    """The share of its length that must lie in the `core` segments."""


MAJORS = {
    "LPV": Major(PORTAL, {2: 1, 3: 1, 4: 1}, (2, 3, 4), 0.55),
    "RAPV": Major(PORTAL, {5: 1, 8: 1}, (5, 8), 0.5),
    "RPPV": Major(PORTAL, {6: 1, 7: 1}, (6, 7), 0.5),
    "LHV": Major(HEPATIC, {2: 1, 3: 1, 4: 0.2}, (2, 3), 0.5),
    "MHV": Major(HEPATIC, {4: 0.8, 5: 0.55, 8: 0.55}, (4,), 0.05),
    "RHV": Major(HEPATIC, {5: 0.45, 6: 1, 7: 1, 8: 0.45}, (6, 7), 0.2),
}
NAMES = {
    **dict.fromkeys(("MPV", "RPV", "RAPV", "RPPV", "LPV", *(f"P{n}" for n in range(1, 9))), PORTAL),
    **dict.fromkeys(("IVC", "RHV", "MHV", "LHV", "IRHV", "V4", "V5", "V8"), HEPATIC),
}
"""Each name's vein."""
TRUNKS = ("MPV", "IVC")
FULL_NAMES = {
    "MPV": "main portal vein",
    "RPV": "right portal vein",
    "RAPV": "right anterior portal vein",
    "RPPV": "right posterior portal vein",
    "LPV": "left portal vein",
    **{f"P{n}": f"portal branch to segment {n}" for n in range(1, 9)},
    "IVC": "vena cava",
    "RHV": "right hepatic vein",
    "MHV": "middle hepatic vein",
    "LHV": "left hepatic vein",
    "IRHV": "inferior right hepatic vein",
    **{f"V{n}": f"middle vein's tributary from segment {n}" for n in (4, 5, 8)},
}

_LEAST_INSIDE, _LEAST_COVERED = 0.55, 0.25  # A major vessel's length in its segments, and its share of them.
_LEAST_MM = 40.0  # Of centreline in its segments. A stub says too little of where it goes.
_CANDIDATES = 16  # For each major vessel. The rest are its own twigs.
_STRAY_ML = 30.0  # A side branch that takes less to other segments does not mark where a vessel begins.
_PURE_SHARE = 0.85  # A vessel ends where this share of what lies beyond is one lesser vessel's.
_MOST_SHARE = 0.55  # A side branch is named after the segment that has this share of it.
_LEAST_ML, _LEAST_CAUDATE_ML = 12.0, 4.0  # Twigs that serve less get no name.
_FOREIGN_SHARE = 0.5  # A branch that serves this much of a segment in the other hemiliver is a variant.
_ONE_FORK_MM, _ONE_FORK_WIDTHS = (
    6.0,
    0.6,
)  # Forks that are nearer, as against the trunk, cannot be told apart.
_BELOW_MM, _FAR_BELOW_MM = 25.0, 45.0  # An inferior vein enters so far below the right vein, or the highest.
_BESIDE_MM = 32.0  # A loose one must also end this near the line of the vena cava.
_LEAST_INFERIOR_ML = (
    20.0  # Smaller veins that enter the vena cava are the caudate lobe's and its neighbours'.
)
_FROM_CAVA_MM = 30.0  # A vein that joins another farther from the vena cava is its tributary.


@dataclass(frozen=True)
class Naming:
    names: np.ndarray
    """For each branch, or ""."""
    is_attempted: bool = False
    """False without the segments, which names rest on."""
    portal_variant: PortalVariant | None = None
    common_trunk: bool | None = None
    """Whether the middle and left hepatic veins join before they reach the vena cava."""

    def missing(self, vein: int | None = None) -> list[str]:
        """The major vessels that were looked for and not found."""
        wanted = (name for name, major in MAJORS.items() if self.is_attempted and vein in (None, major.vein))
        return [name for name in wanted if name not in self.names]


class Evidence(NamedTuple):
    """For each branch with all beyond it, and each segment from 0 to 8."""

    lengths_mm: np.ndarray
    territories_ml: np.ndarray
    """Only what lies near the branches, since a vessel that was missed leaves its own to the neighbours."""
    segments_ml: np.ndarray
    """One for each segment."""


def name_vessels(tree: Tree, evidence: Evidence, in_cava: np.ndarray, given: Mapping[int, str]) -> Naming:
    """`in_cava` is for each point of the tree. The `given` names hold, each from its branch on."""
    namer = _Namer(tree, evidence, in_cava, given)
    variant, common_trunk = namer.portal(), namer.hepatic()
    namer.impose()
    return Naming(namer.names, True, variant, common_trunk)


class _Namer:
    def __init__(self, tree: Tree, evidence: Evidence, in_cava: np.ndarray, given: Mapping[int, str]) -> None:
        self.tree, self.in_cava = tree, in_cava
        # A liver has one of each major vessel, so the last branch that was given its name has it.
        self.given_majors = {name: branch for branch, name in given.items() if name in MAJORS}
        self.given = {at: name for at, name in given.items() if self.given_majors.get(name, at) == at}
        self.lengths, self.territories, self.segments_ml = evidence
        self.served_ml = self.territories.sum(axis=1)
        # Where a branch lies and what it serves count alike.
        self.shares = (_shares(self.lengths) + _shares(self.territories)) / 2
        self.names = np.full(len(tree.parents), "", "U4")

    def impose(self) -> None:
        for branch, name in sorted(self.given.items()):
            if self.names[branch] == name and name in MAJORS:
                continue
            if name in ("", "RPV", "MPV", "IVC"):  # What lies beyond has names of its own.
                course = self.tree.subtree(branch) & (self.names == self.names[branch])
                self.names[course if self.names[branch] and not name else branch] = name
            else:
                self.names[self.tree.subtree(branch)] = ""
                self._run(branch, name, {})

    def portal(self) -> PortalVariant | None:
        tree, starts = self.tree, self._majors(PORTAL, self.tree.veins == PORTAL, self.segments_ml)
        for name, start in starts.items():
            own = {f"P{n}": (n,) for n in (*MAJORS[name].serves, *[1] * (name == "LPV"))}
            self._run(start, name, own)
        ways = {name: tree.way_to(start)[:-1] for name, start in starts.items()}
        stem = sorted({branch for way in ways.values() for branch in way})
        for branch in stem:
            beyond = {name for name, way in ways.items() if branch in way}
            is_trunk = tree.attached[branch] and beyond >= {
                n for n, at in starts.items() if tree.attached[at]
            }
            if is_trunk and "LPV" in beyond and beyond - {"LPV"}:
                self.names[branch] = "MPV"
            elif beyond == {"RAPV", "RPPV"} and "LPV" in starts:
                self.names[branch] = "RPV"
        others = [child for branch in stem for child in tree.children[branch] if child not in stem]
        for branch in {*others, *np.flatnonzero((tree.parents < 0) & (tree.veins == PORTAL)).tolist()}:
            if branch not in stem and not self.names[branch]:
                self._side(branch, {f"P{n}": (n,) for n in range(1, 9)})
        self._across_the_midplane(starts)
        if len(starts) < len(("LPV", "RAPV", "RPPV")) or not tree.attached[list(starts.values())].all():
            return None
        return self._variant(ways)

    def _variant(self, ways: dict[str, list[int]]) -> PortalVariant:
        shared_mm = {
            frozenset(pair): self.tree.lengths_mm[sorted(set(ways[pair[0]]) & set(ways[pair[1]]))].sum()
            for pair in combinations(ways, 2)
        }
        last = max(shared_mm, key=shared_mm.__getitem__)
        trunk_mm = self.tree.diameters_mm[self.names == "MPV"].max(initial=0)
        if shared_mm[last] - min(shared_mm.values()) < max(_ONE_FORK_MM, _ONE_FORK_WIDTHS * trunk_mm):
            self.names[self.names == "RPV"] = "MPV"
            return "trifurcation"
        if "RPPV" not in last:  # The trunk goes on after its first branch.
            self.names[sorted(set(ways["LPV"]) & set(ways["RAPV"]))] = "MPV"
            return "right posterior first"
        return "other" if "LPV" in last else "bifurcation"

    def _across_the_midplane(self, starts: dict[str, int]) -> None:
        """A segment's main pedicle may come from the other side. An operation there would cut it."""
        for name, segments in (("LPV", (5, 8)), ("RAPV", (4,))):
            within = self.tree.subtree(starts[name]) if name in starts else ()
            for branch, segment in product(np.flatnonzero(within).tolist(), segments):
                is_main = self.territories[branch, segment] > _FOREIGN_SHARE * self.segments_ml[segment]
                if (
                    is_main
                    and self.shares[branch, segment] > _PURE_SHARE
                    and self.names[branch] != f"P{segment}"
                ):
                    self.names[self.tree.subtree(branch)] = ""
                    self._run(branch, f"P{segment}", {})
                    break

    def hepatic(self) -> bool | None:
        tree = self.tree
        is_cava = (tree.veins == HEPATIC) & self.in_cava[tree.ends - 1]
        self.names[is_cava] = "IVC"
        free = (tree.veins == HEPATIC) & ~tree.with_stems(is_cava)
        # What has some of the vena cava beyond it, in a gap of its mask, is vena cava too.
        self.names[(tree.veins == HEPATIC) & ~free & tree.with_twigs(is_cava)] = "IVC"
        entering = np.flatnonzero(free & ((tree.parents < 0) | ~free[tree.parents]))
        if not len(entering):
            return None
        segments_ml = self.segments_ml.copy()
        for branch in self._inferior(entering):
            self._run(branch, "IRHV", {})
            free &= ~tree.subtree(branch)
            segments_ml -= self.territories[branch]
        starts = self._majors(HEPATIC, free, segments_ml)
        tributaries = {"V4": (2, 3, 4), "V5": (5, 6), "V8": (7, 8)}
        for name, start in starts.items():
            self._run(start, name, tributaries if name == "MHV" else {})
        if not {"MHV", "LHV"} <= starts.keys() or not is_cava.any():
            return None
        shared = sorted(set(tree.way_to(starts["MHV"])) & set(tree.way_to(starts["LHV"])))
        return bool(self.names[shared[-1]] != "IVC") if shared else None

    def _inferior(self, entering: np.ndarray) -> Iterator[int]:
        entries = self.tree.points_mm[self.tree.starts[entering]]
        is_large = self.served_ml[entering] >= 0.25 * self.served_ml[entering].max()
        top = entries[is_large][entries[is_large, 2].argmax()]
        # The right vein itself may enter well below the other two, unless another drains segment 7 above it.
        upper = entries[self.territories[entering, 7] > _LEAST_COVERED * self.segments_ml[7], 2]
        level_mm = max(upper.max(initial=-np.inf) - _BELOW_MM, top[2] - _FAR_BELOW_MM)
        for branch, entry in zip(entering.tolist(), entries, strict=True):
            is_beside = self.tree.parents[branch] >= 0 or np.linalg.norm((entry - top)[:2]) < _BESIDE_MM
            is_placed = is_beside and entry[2] < level_mm
            is_right = self.shares[branch, [5, 6, 7]].sum() > _MOST_SHARE
            if is_placed and is_right and self.served_ml[branch] >= _LEAST_INFERIOR_ML:
                yield branch

    def _majors(self, vein: int, free: np.ndarray, segments_ml: np.ndarray) -> dict[str, int]:
        """The first branch of each that is found."""
        denied = np.isin(np.arange(len(free)), [at for at, name in self.given.items() if name != "RPV"])
        options = {
            name: {self.given_majors[name]: len(MAJORS)}
            if name in self.given_majors
            else self._options(major, free & ~self.tree.with_twigs(denied), segments_ml)
            for name, major in MAJORS.items()
            if major.vein == vein
        }
        ways = {branch: set(self.tree.way_to(branch)) for each in options.values() for branch in each}

        def are_apart(branches: tuple[int, ...]) -> bool:
            found = [branch for branch in branches if branch >= 0]
            return not any(a in ways[b] or b in ways[a] for a, b in combinations(found, 2))

        best = max(
            filter(are_apart, product(*([*each, -1] for each in options.values()))),
            key=lambda chosen: sum(each.get(b, 0) for each, b in zip(options.values(), chosen, strict=True)),
        )
        starts = {name: branch for name, branch in zip(options, best, strict=True) if branch >= 0}
        starts = {name: self._origin(name, starts, free) for name in starts}
        return (
            starts
            if vein == PORTAL
            else {n: at for n, at in starts.items() if self._is_a_main_vein(n, starts)}
        )

    def _options(self, major: Major, free: np.ndarray, segments_ml: np.ndarray) -> dict[int, float]:
        """The branches at which it may begin, and how well each fits, from 0 to 1."""
        usual_ml = segments_ml * [major.serves.get(n, 0) for n in range(len(segments_ml))]
        lengths = _shares(self.lengths * (np.arange(len(segments_ml)) != 1))  # All pass the caudate lobe.
        inside = lengths[:, list(major.serves)].sum(axis=1)
        hits_ml = np.minimum(self.territories, usual_ml).sum(axis=1)
        reached_ml = np.minimum(self.territories[free].max(axis=0, initial=0), usual_ml).sum()
        fits = free & (inside >= _LEAST_INSIDE) & (lengths[:, major.core].sum(axis=1) >= major.least_core)
        fits &= self.lengths[:, list(major.serves)].sum(axis=1) >= _LEAST_MM
        fits &= hits_ml >= _LEAST_COVERED * (usual_ml.sum() + reached_ml) / 2
        scores = 2 * hits_ml / (self.served_ml + usual_ml.sum() + 1e-9)
        ranked = np.flatnonzero(fits)[np.argsort(-scores[fits], kind="stable")]
        return {branch: scores[branch] for branch in ranked[:_CANDIDATES].tolist()}

    def _origin(self, name: str, starts: dict[str, int], free: np.ndarray) -> int:
        """A vessel begins where it parts from the other major ones, or from a large branch to elsewhere."""
        branch, own = starts[name], [1, *MAJORS[name].serves]
        if name in self.given_majors:
            return branch
        taken = {step for other, start in starts.items() if other != name for step in self.tree.way_to(start)}
        taken |= self.given.keys()
        while (parent := self.tree.parents[branch]) >= 0 and free[parent] and parent not in taken:
            added_ml = self.territories[parent] - self.territories[branch]
            is_trunk = len(starts) == 1 and self.tree.generations[parent] == 0 and MAJORS[name].vein == PORTAL
            if is_trunk or added_ml.sum() - added_ml[own].sum() > max(_STRAY_ML, added_ml[own].sum()):
                break
            branch = int(parent)
        return branch

    def _is_a_main_vein(self, name: str, starts: dict[str, int]) -> bool:
        """Or is it only a tributary of a larger neighbour, which grew into the room of a missing one?"""
        tree, start = self.tree, starts[name]
        if (parent := tree.parents[start]) < 0 or not self.in_cava.any() or name in self.given_majors:
            return True
        if np.linalg.norm(tree.points_mm[self.in_cava] - tree.points_mm[tree.starts[start]], axis=1).min() < (
            _FROM_CAVA_MM
        ):
            return True
        neighbours = (at for at in starts.values() if at != start and parent in tree.way_to(at))
        return all(self.served_ml[at] < self.served_ml[start] for at in neighbours)

    def _run(self, branch: int, name: str, lesser: Mapping[str, tuple[int, ...]]) -> None:
        """Name a vessel's course, to its tip or until it has become one of its `lesser` vessels."""
        while True:
            self.names[branch] = name
            if not (children := self.tree.children[branch]):
                return
            branch = max(children, key=lambda child: self._promise(child, name))
            for child in children:
                if child != branch:
                    self._side(child, lesser)
            other, share = self._mostly(branch, lesser)
            if share >= _PURE_SHARE and not self._ends_too_soon(branch, name):
                return self._run(branch, other, {})

    def _promise(self, branch: int, name: str) -> float:
        """Of a child, to be the vessel's own continuation. The middle vein keeps between the hemilivers."""
        left, right = (self.territories[branch, side].sum() for side in ([2, 3, 4], [5, 6, 7, 8]))
        return (
            self.served_ml[branch] + self.lengths[branch].sum() / 100 + 2 * min(left, right) * (name == "MHV")
        )

    def _ends_too_soon(self, branch: int, name: str) -> bool:
        """Planes that are off may leave most of the middle vein on one side."""
        way = [each for each in self.tree.way_to(branch) if self.names[each] == name]
        return name == "MHV" and self.served_ml[branch] > self.served_ml[way[0]] / 2

    def _side(self, branch: int, lesser: Mapping[str, tuple[int, ...]]) -> None:
        name, share = self._mostly(branch, lesser)
        if not lesser or self.served_ml[branch] < (_LEAST_CAUDATE_ML if name == "P1" else _LEAST_ML):
            return
        # A pedicle that two segments share is neither's.
        least = _PURE_SHARE if name[0] == "P" and self._feeds_another(branch, name, lesser) else _MOST_SHARE
        if share >= least:
            return self._run(branch, name, {})
        for child in self.tree.children[branch]:
            self._side(child, lesser)

    def _feeds_another(self, branch: int, name: str, lesser: Mapping[str, tuple[int, ...]]) -> bool:
        others = [segment for other, segments in lesser.items() if other != name for segment in segments]
        return bool((self.territories[branch, others] > self.segments_ml[others] / 4).any())

    def _mostly(self, branch: int, lesser: Mapping[str, tuple[int, ...]]) -> tuple[str, float]:
        """The lesser vessel that has most of a subtree, and its share of what they all have."""
        shares = {name: self.shares[branch, segments].sum() for name, segments in lesser.items()}
        name = max(shares, key=shares.__getitem__, default="")
        return name, shares.get(name, 0) / max(sum(shares.values()), 0.75)


def _shares(values: np.ndarray) -> np.ndarray:
    """Of each segment, without what lies outside the liver."""
    inside = values * (np.arange(values.shape[1]) > 0)
    return inside / (inside.sum(axis=1, keepdims=True) + 1e-9)
