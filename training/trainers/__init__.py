"""Where sessions run: on the calling thread, in threads, or on Ray."""
