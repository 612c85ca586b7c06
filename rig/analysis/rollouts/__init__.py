"""How policies compare, from their rollouts."""
