"""Analysis of many episodes: which teach well, how policies compare, and which succeeded."""
