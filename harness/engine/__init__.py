"""Running methods: planning, searching and fitting, with each job in a worker process."""
