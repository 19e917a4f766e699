"""Who knows the right answer and its noise: a spec's reference, or a source model."""
