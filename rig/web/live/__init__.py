"""`rig live`: the page for the screen beside the robot."""
