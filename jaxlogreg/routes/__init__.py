"""The ways to carry out a plan. Each ends on the same stopping rule."""
