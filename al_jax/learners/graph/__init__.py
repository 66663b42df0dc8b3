"""The semi-supervised learner over frozen embeddings. docs/pretrained.md gives its method."""
