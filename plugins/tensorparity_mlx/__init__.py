"""MLX modules and mlx-lm folders, on the CPU."""
