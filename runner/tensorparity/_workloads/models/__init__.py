"""Whole models against their ports: `tensorparity compare`."""
