"""`rig review`: the queue, and the local web page on which it is worked through."""
