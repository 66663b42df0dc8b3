"""The learner that trains a network on an objective."""
