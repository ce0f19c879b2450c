"""The mathematics, in NumPy and SciPy alone. Nothing here reads or writes."""
