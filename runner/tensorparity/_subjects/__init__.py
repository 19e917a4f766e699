"""What is judged: plugins, their environments and processes, and live models."""
