"""The process that supervises the others and answers commands."""
