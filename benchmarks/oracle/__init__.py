"""Small random problems with exact solutions, shown to every agent in guises that keep the best policy."""
