"""Inputs with known answers."""

from itertools import permutations, product

import gdcm
import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from hepatree.geometry import Grid, Volume
from hepatree.phantom.tree import Tree
from hepatree.phantom.tubes import tube_depth

AXIS_ORDERS = list(product(permutations(range(3)), product((1, -1), repeat=3)))
FILES = (
    *(f"{name}.nii.gz" for name in ("liver", "segments", "vessels", "veins", "tumours")),
    *("preview.png", "summary.json"),
)
"""What `segment` writes."""


def faded(ct, share):
    """With this share of the contrast agent in every soft tissue."""
    is_soft = (ct.data > 50) & (ct.data < 260)
    return ct.with_data(np.where(is_soft, 50 + share * (ct.data - 50), ct.data).astype(np.int16))


def reoriented(volume, order, signs):
    """The same anatomy with its axes stored in another order."""
    data, affine = volume.data.transpose(order), volume.grid.affine[:, [*order, 3]].copy()
    for axis, sign in enumerate(signs):
        if sign < 0:
            data = np.flip(data, axis)
            affine[:, 3] += affine[:, axis] * (data.shape[axis] - 1)
            affine[:, axis] *= -1
    return Volume(data, Grid(data.shape, affine))


def on_grid(data, spacing=(1, 1, 1)):
    return Volume(data, Grid(data.shape, np.diag([*spacing, 1.0])))


def world_points(grid):
    return grid.index_to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def small_ct(affine=None, shape=(23, 19, 10)):
    """Random voxels that pass for Hounsfield units."""
    if affine is None:
        affine = np.array([[3.0, 0, 0, -30], [0, 4.0, 0, 12], [0, 0, 2.5, 100], [0, 0, 0, 1]])
    return Volume(np.random.default_rng(0).integers(-1000, 400, shape).astype(np.int16), Grid(shape, affine))


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def _image(kind, series_uid, number):
    dataset = item(SOPClassUID=kind, SOPInstanceUID=generate_uid(), Modality="CT", SeriesNumber=number)
    dataset.update({"SeriesInstanceUID": series_uid, "PatientName": "Secret^Name", "PatientID": "SECRET123"})
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _placing(grid, k):
    """The attributes that place a slice, by the functional group that a multi-frame file keeps them in."""
    directions = (grid.affine[:3, :2] / grid.spacing_mm[:2]).T.ravel().round(8).tolist()
    return {
        "PlanePositionSequence": item(ImagePositionPatient=grid.index_to_world([0, 0, k]).round(5).tolist()),
        "PlaneOrientationSequence": item(ImageOrientationPatient=directions),
        "PixelMeasuresSequence": item(
            PixelSpacing=grid.spacing_mm[1::-1].round(8).tolist(), SliceThickness=round(grid.spacing_mm[2], 5)
        ),
        "PixelValueTransformationSequence": item(RescaleSlope=1, RescaleIntercept=-1024),
    }


def write_enhanced(phases, path, shared=True):
    """One Enhanced CT file, with each phase's frames from the last slice to the first."""
    dataset, frames, pixels = _image(EnhancedCTImageStorage, generate_uid(), 1), [], []
    for number, ct in enumerate(phases, start=1):
        for k in reversed(range(ct.grid.shape[2])):
            groups = {name: [group] for name, group in _placing(ct.grid, k).items()}
            own = {"PlanePositionSequence": groups.pop("PlanePositionSequence")} if shared else groups
            frames.append(item(**own, FrameContentSequence=[item(FrameAcquisitionNumber=number)]))
            pixels.append(ct.data[:, :, k].T + 1024)
    dataset.PerFrameFunctionalGroupsSequence = frames
    dataset.SharedFunctionalGroupsSequence = [item(**groups) if shared else item()]
    dataset.set_pixel_data(np.array(pixels, np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
    dataset.save_as(path, enforce_file_format=True)
    return path


def compress(path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def write_series(volume, folder, edit=None, number=1, uid=None, prefix="image"):
    """Write CT slices under shuffled names and return their paths in slice order."""
    folder.mkdir(parents=True, exist_ok=True)
    uid = uid or generate_uid()
    paths = []
    for k, name in enumerate(np.random.default_rng(1).permutation(volume.grid.shape[2])):
        dataset = _image(CTImageStorage, uid, number)
        for group in _placing(volume.grid, k).values():
            dataset.update(group)
        pixels = (volume.data[:, :, k].T + 1024).astype(np.uint16)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        if edit:
            edit(dataset, k)
        paths.append(folder / f"{prefix}{name}")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def tube(points, radii):
    return Tree(np.array(points, float), np.arange(len(points)) - 1, np.broadcast_to(radii, len(points)))


def drawn(tubes, spacing=(1, 1, 1)):
    """A mask of tubes in a cube of 120 mm round the origin."""
    grid = Grid.upright([-60] * 3, [60] * 3, spacing)
    return Volume((tube_depth(tubes, grid) > 0).view(np.uint8), grid)
