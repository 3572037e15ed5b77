"""Running a call: its order, its place and its output."""
