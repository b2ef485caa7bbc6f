"""What is to be fitted, the plan for it, and what was found. Nothing here runs a fit."""
