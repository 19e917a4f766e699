"""From a backend's answer to a verdict, its place and its cause."""
