"""The page and its parts. Every value is escaped as it goes into a template."""

import json
from base64 import b64encode
from collections.abc import Iterable
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from weakref import WeakKeyDictionary

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from hepatree.anatomy.operations import OPERATIONS
from hepatree.anatomy.plan import Body, Plan
from hepatree.anatomy.resection import Resection, resect
from hepatree.anatomy.territories import Anatomy
from hepatree.export.page.things import figure, lesion_thing, nearness, structure_thing
from hepatree.results.analysis import AnalysisResult
from hepatree.results.tree import fingerprint
from hepatree.structures import STRUCTURES

_THREE = "nicegui/elements/scene/dist/index.js"
"""three.js and its controls as one module. It is all that hepatree takes from NiceGUI."""
_operations = WeakKeyDictionary[Anatomy, dict[str, Resection]]()


class Pages:
    """The templates and scripts of this package, and of one that adds to it."""

    def __init__(self, *packages: str) -> None:
        self._packages = (*packages, "hepatree.export.page")
        loader = ChoiceLoader([PackageLoader(package) for package in self._packages])
        self._templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        self._templates.filters |= {"figure": figure, "nearness": nearness}
        self._templates.globals["structures"] = STRUCTURES

    def render(self, template: str, analysis: AnalysisResult | None = None, **values: object) -> str:
        if analysis:
            values = {
                key: getattr(analysis, key) for key in ("measures", "graph", "summary", "findings")
            } | values
            values |= {
                "plan": analysis.measures.resection,
                "lesion_thing": partial(lesion_thing, analysis.anatomy),
                "structure_thing": lambda key: structure_thing(analysis.anatomy, STRUCTURES[key]),
            }
        return self._templates.get_template(template).render(values)

    def page(
        self, template: str, script: str, analysis: AnalysisResult | None = None, **values: object
    ) -> str:
        """A whole page, with all its scripts inside it. Its policy lets no other script run."""
        imports, start = _import_map(self._packages), f'import "hepatree/{script}";'
        hashes = (
            f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for text in (imports, start)
        )
        return self.render(
            template, analysis, imports=imports, start=start, hashes=" ".join(hashes), **values
        )


@cache
def _import_map(packages: Iterable[str]) -> str:
    scripts = {"three.js": Path(str(distribution("nicegui").locate_file(_THREE))).read_bytes()} | {
        f"hepatree/{file.name}": file.read_bytes()
        for package in packages
        for file in (files(package) / "scripts").iterdir()
        if file.name.endswith(".js")
    }
    urls = {name: f"data:text/javascript;base64,{b64encode(code).decode()}" for name, code in scripts.items()}
    return json.dumps({"imports": urls}, sort_keys=True)


def case_title(analysis: AnalysisResult) -> str:
    return analysis.measures.label or f"Case {fingerprint(analysis.anatomy.case['liver'])[:6].upper()}"


def standard_operations(analysis: AnalysisResult) -> dict[str, Resection]:
    if (found := _operations.get(anatomy := analysis.anatomy)) is None:
        names = OPERATIONS if analysis.measures.segments_ml else ()
        found = _operations[anatomy] = {
            name: resect(anatomy, Plan.of(segments=name), Body()) for name in names
        }
    return found
