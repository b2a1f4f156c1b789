"""Files in and out: volumes, DICOM and data set layouts."""
