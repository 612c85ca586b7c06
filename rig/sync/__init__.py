"""`rig sync`: verified copies of episodes in a folder or a bucket, and freeing what is copied."""
