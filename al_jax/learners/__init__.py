"""Learners turn a pool and some labels into probabilities and embeddings."""
