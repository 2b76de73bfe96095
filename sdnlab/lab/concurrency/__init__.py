"""How visitors share the server: work in threads, its order, its budget and its caches."""
