"""The comparison file: one recipe, and how each method differs from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from hepatree.errors import InputError
from hepatree.models.file import ModelFile, open_model
from hepatree.models.settings import Settings, explain
from hepatree.training.recipe import Recipe, merged, read_table, to_recipe

Table = dict[str, Any]


class _Method(Settings):
    use: str | None = None
    """A model that is scored as it is."""
    recipe: str | None = None
    """In place of the comparison's own, whose data and split still hold."""
    model: Table = Field(default_factory=dict)
    augmentation: Table = Field(default_factory=dict)
    training: Table = Field(default_factory=dict)


class _File(Settings):
    recipe: str
    shared: Table = Field(default_factory=dict)
    # A method's name is also its folder's.
    methods: Annotated[
        dict[Annotated[str, Field(pattern=r"^\w([\w+ .-]*[\w+])?$")], _Method], Field(min_length=1)
    ]


@dataclass(frozen=True)
class Plan:
    base: Recipe
    """Its data and split are every method's."""
    methods: dict[str, Recipe | ModelFile]


def read_plan(path: Path) -> Plan:
    """A plain recipe is a comparison of one method."""
    table = read_table(path)
    if "methods" in table or "recipe" in table:
        plan = _resolve(table, path)
    else:
        recipe = to_recipe(table, path)
        plan = Plan(recipe, {recipe.model.architecture.method: recipe})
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
    base = merged(read_table(path.parent / file.recipe), file.shared)
    common = {key: base[key] for key in ("data", "validation", "split") if key in base}
    methods: dict[str, Recipe | ModelFile] = {}
    for name, method in file.methods.items():
        changes = method.model_dump(exclude={"use", "recipe"}, exclude_defaults=True)
        if method.use is not None:
            if changes or method.recipe:
                raise InputError(f"Method {name} in {path} uses a finished model, so it takes no other key.")
            methods[name] = open_model(method.use, "vessels")
            continue
        own = merged(read_table(path.parent / method.recipe), file.shared) if method.recipe else base
        # The recipe's card, licence included, speaks of other data.
        methods[name] = to_recipe(
            merged(own, changes) | common | {"card": {"name": name}}, f"Method {name} in {path}"
        )
    return Plan(to_recipe(base, f"{file.recipe} with the [shared] table of {path}"), methods)
