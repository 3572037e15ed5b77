"""Many independent turns at once: `Chat.map`."""
