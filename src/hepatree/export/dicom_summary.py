"""The printed summary as a Secondary Capture, which any PACS shows."""

from importlib.metadata import version

import highdicom as hd
import numpy as np

from hepatree.case import Case
from hepatree.export.dicom_source import SourceSlices
from hepatree.export.page.pages import case_title
from hepatree.export.page.printing import draw_sheet, read_blocks
from hepatree.export.preview import draw_analysis
from hepatree.results.analysis import AnalysisResult


def secondary_capture(case: Case, analysis: AnalysisResult, source: SourceSlices) -> bytes:
    sheet = draw_sheet(read_blocks(analysis, case_title(analysis)), draw_analysis(case, analysis.measures))
    dataset = hd.sc.SCImage.from_ref_dataset(
        source.headers[0],
        pixel_array=np.asarray(sheet),
        photometric_interpretation="RGB",
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        series_instance_uid=hd.UID(),
        series_number=902,
        series_description="hepatree summary",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="hepatree",
        software_versions=version("hepatree"),
    )
    dataset.BodyPartExamined = "LIVER"
    return source.to_bytes(dataset)
