"""Finds the cause of a wrong answer, by experiment only."""
