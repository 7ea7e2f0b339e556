"""What to store, and how: chunk shapes, samples, bounds, and the rules for what stays exact."""
