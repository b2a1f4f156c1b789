"""What is stored: the schemas, and a folder of results read and written."""
