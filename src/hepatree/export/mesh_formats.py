"""Binary STL and glTF. A library for them takes longer to import than the meshes take to make."""

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from hepatree.export.surfaces import Mesh

_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_LPS_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # y is up, and z is the front.
_GL_FLOAT, _GL_UNSIGNED_INT, _GL_VERTICES, _GL_INDICES = 5126, 5125, 34962, 34963


def stl(mesh: Mesh, header: str) -> bytes:
    triangles = np.zeros(len(mesh.faces), _STL_TRIANGLE)
    triangles["corners"], triangles["normal"] = mesh.vertices[mesh.faces], _unit(_areas(mesh))
    return header.encode().ljust(80) + struct.pack("<I", len(triangles)) + triangles.tobytes()


def glb(parts: Mapping[str, tuple[Mesh, dict[str, Any]]]) -> bytes:
    """A node for each name, with its mesh and its glTF material. Lengths become metres."""
    tree: dict[str, Any] = {key: [] for key in ("nodes", "meshes", "materials", "accessors", "bufferViews")}
    data = bytearray()

    def accessor(values: np.ndarray) -> int:
        """Of rows of coordinates, or of a flat list of indices."""
        is_flat, number = values.ndim == 1, len(tree["accessors"])
        values = values.astype("<u4" if is_flat else "<f4", order="C")
        view = {"buffer": 0, "byteOffset": len(data), "byteLength": values.nbytes}
        tree["bufferViews"].append(view | {"target": _GL_INDICES if is_flat else _GL_VERTICES})
        form: dict[str, Any] = {"type": "SCALAR", "componentType": _GL_UNSIGNED_INT}
        if not is_flat:
            form = {"type": "VEC3", "componentType": _GL_FLOAT}
            form |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        tree["accessors"].append(form | {"bufferView": number, "count": len(values)})
        data.extend(values.tobytes())
        return number

    for number, (name, (mesh, material)) in enumerate(parts.items()):
        normals = [
            np.bincount(mesh.faces.ravel(), axis.repeat(3), len(mesh.vertices)) for axis in _areas(mesh).T
        ]
        attributes = {
            "POSITION": accessor(mesh.vertices @ _LPS_TO_GLTF.T / 1000),
            "NORMAL": accessor(_unit(np.transpose(normals)) @ _LPS_TO_GLTF.T),
        }
        primitive = {"attributes": attributes, "indices": accessor(mesh.faces.ravel()), "material": number}
        tree["meshes"].append({"name": name, "primitives": [primitive]})
        tree["materials"].append({"name": name} | material)
        tree["nodes"].append({"name": name, "mesh": number})
    tree |= {"asset": {"version": "2.0", "generator": "hepatree"}, "buffers": [{"byteLength": len(data)}]}
    text = json.dumps(tree | {"scene": 0, "scenes": [{"nodes": list(range(len(parts)))}]}).encode()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(data), len(text), b"JSON")
    return head + text + struct.pack("<I4s", len(data), b"BIN\0") + data


def _areas(mesh: Mesh) -> np.ndarray:
    """Each face's outward normal, as long as twice its area."""
    a, b, c = (mesh.vertices.take(corner, axis=0) for corner in mesh.faces.T)
    return np.cross(b - a, c - a)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """One without length points up, since glTF allows no other length than 1."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.tile([0.0, 0, 1], (len(vectors), 1)), where=lengths > 0)
