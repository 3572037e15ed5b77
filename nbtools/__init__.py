"""Give a language model tools in a Jupyter notebook."""
