"""The comparison file: one recipe, and how each method differs from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, ValidationError

from hepatree.errors import InputError
from hepatree.models.file import ModelFile, open_model
from hepatree.models.settings import Settings, explain
from hepatree.training.recipe import Recipe, merged, read_table, to_recipe

Table = dict[str, Any]


class _Method(Settings):
    use: str | None = None
    """A model that is scored as it is."""
    masks: str | None = None
    """A folder of another tool's results, each named as its case is."""
    recipe: str | None = None
    """In place of the comparison's own, whose data and split still hold."""
    model: Table = Field(default_factory=dict)
    augmentation: Table = Field(default_factory=dict)
    training: Table = Field(default_factory=dict)


class _File(Settings):
    recipe: str
    shared: Table = Field(default_factory=dict)
    seeds: frozenset[NonNegativeInt] = frozenset()
    against: str | None = None
    # A method's name is also its folder's.
    methods: Annotated[
        dict[Annotated[str, Field(pattern=r"^\w([\w+ .-]*[\w+])?$")], _Method], Field(min_length=1)
    ]


@dataclass(frozen=True)
class Plan:
    base: Recipe
    """Its data and split are every method's."""
    methods: dict[str, Recipe | ModelFile | Path]
    """By the folder of each run: the method's name, and then any seed's. A path holds finished masks."""
    against: str
    """The method that the others' differences are taken from."""


def read_plan(path: Path) -> Plan:
    """A plain recipe is a comparison of one method."""
    table = read_table(path)
    if "methods" in table or "recipe" in table:
        plan = _resolve(table, path)
    else:
        recipe = to_recipe(table, path)
        name = recipe.model.architecture.method
        plan = Plan(recipe, {name: recipe}, name)
    if plan.base.split is None:
        raise InputError(f"{path} has no [split], so no case is left to test on.")
    if plan.base.model.task != "vessels":
        raise InputError(f"{path} trains a liver model, and only vessel models are compared.")
    return plan


def _resolve(table: Table, path: Path) -> Plan:
    try:
        file = _File.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid comparison: {explain(error)}.") from error
    if len({name.lower() for name in file.methods}) < len(file.methods):
        raise InputError(
            f"Two methods in {path} differ only in case, so they may share a folder. Rename one."
        )
    if (against := file.against or next(iter(file.methods))) not in file.methods:
        raise InputError(f"{path} has no method {against} to compare against.")
    base = merged(read_table(path.parent / file.recipe), file.shared)
    common = {key: base[key] for key in ("data", "validation", "split") if key in base}
    methods: dict[str, Recipe | ModelFile | Path] = {}
    for name, method in file.methods.items():
        if (method.use or method.masks) and len(method.model_fields_set) > 1:
            raise InputError(f"Method {name} in {path} is not trained here, so it takes no other key.")
        if method.use is not None:
            methods[name] = open_model(method.use, "vessels")
        elif method.masks is not None:
            methods[name] = path.parent / method.masks
        else:
            own = merged(read_table(path.parent / method.recipe), file.shared) if method.recipe else base
            # The recipe's card, licence included, speaks of other data.
            own = merged(own, method.model_dump(exclude={"recipe"}, exclude_defaults=True))
            own |= common | {"card": {"name": name}}
            runs = {f"{name}/seed-{n}": merged(own, {"training": {"seed": n}}) for n in sorted(file.seeds)}
            for folder, run in (runs or {name: own}).items():
                methods[folder] = to_recipe(run, f"Method {name} in {path}")
    return Plan(to_recipe(base, f"{file.recipe} with the [shared] table of {path}"), methods, against)
