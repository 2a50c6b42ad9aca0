"""How much hangs on each of the planner's constants."""
