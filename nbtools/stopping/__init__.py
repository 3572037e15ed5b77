"""How work is stopped: cancel tokens, their watchdog, and the tricks with signals."""
