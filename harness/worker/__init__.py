"""What runs inside a worker process: the only place where plugins are imported."""
