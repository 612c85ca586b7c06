"""ROS messages as samples, for the `ros2` driver and for bag import alike."""
