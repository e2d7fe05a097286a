"""Where tensors sit, and how functions are compiled and called."""
