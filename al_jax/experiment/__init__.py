"""The active-learning loop, and the work directory that it keeps."""
