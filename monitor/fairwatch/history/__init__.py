"""What a monitor read, paged and counted, kept beyond the retention of its rows."""
