"""The worker: map tasks, reduce tasks, the control messages, and the protocols a job implements."""
