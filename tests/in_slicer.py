"""Loads a folder's exports with 3D Slicer's own library, prints what it sees, and saves the segmentation.

It runs in an environment that has slicer-core:  python in_slicer.py FOLDER SAVED EDITED
"""

import json
import sys
from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

folder, saved, edited = map(Path, sys.argv[1:])
scene = slicer.vtkMRMLScene()
TO_LPS = np.array([-1, -1, 1])


def load(kind, storage_kind, name):
    node, storage = (scene.AddNewNodeByClass(f"vtkMRML{each}Node") for each in (kind, storage_kind))
    storage.SetFileName(str(folder / name))
    assert storage.ReadData(node), name
    return node, storage


def voxels(image):
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def describe(segment):
    image = segment.GetRepresentation("Binary labelmap")
    image.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    indices = np.argwhere(voxels(image) == segment.GetLabelValue())[:, ::-1] + image.GetExtent()[::2]
    return {
        "voxels": len(indices),
        "centre_mm": (matrix.MultiplyPoint([*indices.mean(axis=0), 1])[:3] * TO_LPS).tolist(),
        "colour": [round(255 * value) for value in segment.GetColor()],
        "terminology": segment.GetTerminology(),
    }


node, storage = load("Segmentation", "SegmentationStorage", "segmentation.seg.nrrd")
segmentation = node.GetSegmentation()
segments = [segmentation.GetNthSegment(n) for n in range(segmentation.GetNumberOfSegments())]
seen = {"segments": {each.GetName(): describe(each) for each in segments}}

reference = slicer.vtkOrientedImageData()
text = segmentation.GetConversionParameter("Reference image geometry")
assert slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, reference, False)
seen["reference"] = {"shape": reference.GetDimensions(), "origin": (reference.GetOrigin() * TO_LPS).tolist()}

seen["meshes"] = {
    path.stem: (
        vtk_to_numpy(load("Model", "ModelStorage", path.name)[0].GetMesh().GetPoints().GetData()) * TO_LPS
    )
    .mean(axis=0)
    .tolist()
    for path in folder.glob("*.stl")
}

table = load("ColorTable", "ColorTableStorage", "veins.ctbl")[0]
seen["colours"] = {
    table.GetColorName(n): [n, *(round(255 * value) for value in table.GetLookupTable().GetTableValue(n)[:3])]
    for n in range(1, table.GetNumberOfColors())
}

scene.AddNewNodeByClass("vtkMRMLSelectionNode")
markups = slicer.vtkSlicerMarkupsLogic()
markups.SetMRMLScene(scene)
assert markups.LoadMarkups(str(folder / "centrelines.mrk.json"))
seen["curves"] = [
    [each.GetName(), (vtk_to_numpy(each.GetCurvePointsWorld().GetData())[[0, -1]] * TO_LPS).tolist()]
    for each in scene.GetNodesByClass("vtkMRMLMarkupsCurveNode")
]

storage.SetFileName(str(saved))
assert storage.WriteData(node)

# The lower half of the lesions is rubbed out, as the eraser would, and a segment is added.
tumour = segmentation.GetSegment("tumours")
labels = voxels(tumour.GetRepresentation("Binary labelmap"))
middle = int(np.median(np.argwhere(labels == tumour.GetLabelValue())[:, 0]))
labels[:middle][labels[:middle] == tumour.GetLabelValue()] = 0
tumour.GetRepresentation("Binary labelmap").Modified()
duct, copy = slicer.vtkSegment(), slicer.vtkOrientedImageData()
copy.DeepCopy(tumour.GetRepresentation("Binary labelmap"))
duct.AddRepresentation("Binary labelmap", copy)
duct.SetName("Segment_1")
segmentation.AddSegment(duct, "duct")
seen["tumour_left"] = describe(tumour)
storage.SetFileName(str(edited))
assert storage.WriteData(node)
print(json.dumps(seen))
