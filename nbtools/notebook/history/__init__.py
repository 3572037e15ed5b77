"""Which turns a question sees: the order of cells, the page that reports it, and saved turns."""
