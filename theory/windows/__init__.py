"""Along time: turning points, windows and whole steps."""
