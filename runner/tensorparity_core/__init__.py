"""What every part of tensorparity shares: errors, dtypes, arrays and the distance in noise. None of it is public."""
