"""What a worker process is asked to do. Only these tasks import a plugin."""
