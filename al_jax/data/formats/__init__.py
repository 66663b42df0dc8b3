"""Readers for the image formats that Pillow cannot read, or would read wrongly."""
