"""The run folder and everything rendered from it. Its files are public (docs/reports.md); these modules are not."""
