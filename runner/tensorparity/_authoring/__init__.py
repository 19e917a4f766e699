"""For people who write a backend: a package to start from, a health check, and the cases inside their pytest."""
