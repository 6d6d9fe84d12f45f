"""Results out: figures. Each function draws plain tables on axes, and returns the axes."""
