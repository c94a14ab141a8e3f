"""Running a study: resources, tasks, threads, clusters, stopping and progress."""
