"""The Behaviour Suite (Osband et al., 2020), scored by its own rules: every training episode counts."""
