"""The centreline graph as a table, as JSON, and as lines for 3D Slicer."""

import json

from hepatree.case import Case
from hepatree.io.tables import to_csv
from hepatree.results.analysis import AnalysisResult
from hepatree.results.tree import TREE, Branch, Graph
from hepatree.structures import STRUCTURES

_SLICER_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_CONTROL_STEP = 3


def tree_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    texts = {"branches.csv": _table(analysis.graph), TREE: analysis.graph.model_dump_json()}
    return {name: text.encode() for name, text in texts.items()} | centreline_files(case, analysis)


def centreline_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    return {"centrelines.mrk.json": _curves(analysis.graph).encode()}


def _table(graph: Graph) -> str:
    columns = [name for name in Branch.model_fields if name not in ("points_mm", "radii_mm")]
    return to_csv([columns, *([getattr(b, name) for name in columns] for b in graph.branches)])


def _curves(graph: Graph) -> str:
    markups = []
    for branch in graph.branches:
        points = [*branch.points_mm[:-1:_CONTROL_STEP], branch.points_mm[-1]]
        colour = [round(value / 255, 3) for value in STRUCTURES[branch.vein].colour]
        display = {"color": colour, "selectedColor": colour, "glyphScale": 0.6, "lineThickness": 1.0}
        markups.append(
            {
                "type": "Curve",
                "name": f"{branch.vein} {branch.id} {branch.name or ''}".strip(),
                "coordinateSystem": "LPS",
                "coordinateUnits": "mm",
                "locked": True,
                "controlPoints": [{"position": point} for point in points],
                "display": display | {"propertiesLabelVisibility": False, "pointLabelsVisibility": False},
            }
        )
    return json.dumps({"@schema": _SLICER_SCHEMA, "markups": markups})
