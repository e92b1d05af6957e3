"""The torch modules, for training and for a GPU. Serving on a CPU imports none of them."""
