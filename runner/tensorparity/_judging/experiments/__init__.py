"""The search for a cause in a spec, where none of its known mistakes alone is one."""
