"""One loop and one stopping rule, and the update rules that they drive."""
