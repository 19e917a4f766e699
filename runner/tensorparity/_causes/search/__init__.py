"""The parts of the search that specs and models share."""
