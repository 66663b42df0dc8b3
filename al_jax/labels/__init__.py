"""People's labels: where they are kept, and the sheets in which they come and go."""
