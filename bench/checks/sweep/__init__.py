"""Checks the planner's choice of algorithm on shapes that no benchmark lists."""
