"""What is judged: the plugins that declare backends, their environments and their processes."""
