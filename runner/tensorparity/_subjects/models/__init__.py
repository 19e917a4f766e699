"""A whole model as a subject: how its inputs are bound, and how it is called."""
