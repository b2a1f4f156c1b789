"""A DICOM RT Structure Set."""

from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from hepatree.export.contours import outlines
from hepatree.export.dicom_source import Planes, SourceSlices, reference_to, to_dataset
from hepatree.structures import Structure

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_CONTOUR_DATA = Tag("ContourData")


def structure_set(
    masks: Mapping[Structure, Planes], source: SourceSlices, automatic: set[Structure]
) -> bytes:
    first, now = source.headers[0], datetime.now()
    # Only the implicit syntax holds a contour of over 64 kB.
    dataset = hd.base.SOPClass(
        study_instance_uid=first.StudyInstanceUID,
        series_instance_uid=hd.UID(),
        series_number=901,
        series_description="hepatree structures",
        sop_instance_uid=hd.UID(),
        sop_class_uid=RTStructureSetStorage,
        instance_number=1,
        modality="RTSTRUCT",
        manufacturer="hepatree",
        software_versions=version("hepatree"),
        transfer_syntax_uid=ImplicitVRLittleEndian,
        specific_character_set=first.get("SpecificCharacterSet"),
    )
    dataset.copy_patient_and_study_information(first)
    references = [reference_to(header) for header in source.headers]
    for reference, image in zip(references, source.slices, strict=True):
        if image.frame is not None:
            reference.ReferencedFrameNumber = image.frame + 1
    study = to_dataset(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[
            to_dataset(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=references)
        ],
    )
    numbered = list(enumerate(masks, start=1))
    dataset.update(
        to_dataset(
            OperatorsName="",
            FrameOfReferenceUID=first.FrameOfReferenceUID,
            PositionReferenceIndicator=first.PositionReferenceIndicator,
            StructureSetLabel="hepatree",
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[
                to_dataset(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
            ],
            StructureSetROISequence=[
                to_dataset(
                    ROINumber=number,
                    ReferencedFrameOfReferenceUID=first.FrameOfReferenceUID,
                    ROIName=structure.name,
                    ROIGenerationAlgorithm="AUTOMATIC" if structure in automatic else "SEMIAUTOMATIC",
                )
                for number, structure in numbered
            ],
            ROIContourSequence=[
                to_dataset(
                    ReferencedROINumber=number,
                    ROIDisplayColor=list(structure.colour),
                    ContourSequence=_contours(masks[structure], source, references),
                )
                for number, structure in numbered
            ],
            RTROIObservationsSequence=[
                to_dataset(
                    ObservationNumber=number,
                    ReferencedROINumber=number,
                    RTROIIdentificationCodeSequence=[
                        to_dataset(
                            CodeValue=structure.code[0],
                            CodingSchemeDesignator="SCT",
                            CodeMeaning=structure.code[1],
                        )
                    ],
                    RTROIInterpretedType="GTV" if structure.is_lesion else "ORGAN",
                    ROIInterpreter="",
                )
                for number, structure in numbered
            ],
        )
    )
    return source.to_bytes(dataset)


def _contours(mask: Planes, source: SourceSlices, references: list[Dataset]) -> list[Dataset]:
    axes, corner = source.grid.affine[:3, [1, 0]].T, np.array([span.start for span in mask.box])
    contours = []
    for index, plane in zip(mask.slices, mask.pixels, strict=True):
        for polygon in outlines(plane):
            points = (polygon + corner) @ axes + source.slices[index].position_mm
            contour = to_dataset(
                ContourImageSequence=[references[index]],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # As text, since pydicom would make an object of every number.
            text = "\\".join(map(repr, points.round(4).ravel().tolist())).encode()
            text += b" " * (len(text) % 2)
            contour[_CONTOUR_DATA] = RawDataElement(_CONTOUR_DATA, "DS", len(text), text, 0, True, True)
            contour.set_original_encoding(True, True, "iso8859")
            contours.append(contour)
    return contours
