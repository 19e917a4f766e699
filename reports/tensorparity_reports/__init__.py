"""The stored results of a run, and their renderings. Only report.schema.json is public."""
