"""What happened in a turn: its types, their one writer, and their saved form."""
