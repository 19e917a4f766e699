"""Names a whole model's cause: the source is changed in one suspected way after another until it gives the target."""
