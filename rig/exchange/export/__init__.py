"""Episodes into the formats that trainers read. `job.py` is the way in."""
