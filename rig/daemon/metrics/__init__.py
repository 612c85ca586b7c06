"""The rig's status as Prometheus metrics."""
