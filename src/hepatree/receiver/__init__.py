"""`listen`: a DICOM node that segments the studies that it is sent, and sends the results on."""
