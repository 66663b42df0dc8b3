"""What experiments and projects share: recipes, the cold start, training, queries and saving."""
