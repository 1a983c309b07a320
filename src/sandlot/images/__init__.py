"""What is fetched or built into the cache: templates, and the packages they are made of."""
