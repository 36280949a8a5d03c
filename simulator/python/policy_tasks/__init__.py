"""The benchmark tasks that need more than an id. A worker is sent the one that it runs."""
