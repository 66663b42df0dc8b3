"""The files in which labels and predictions come and go: CSV, Label Studio and class folders."""
