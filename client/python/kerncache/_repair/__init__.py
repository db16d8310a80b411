"""`kerncache repair`, and the hook that explains an unfit native module or serves its repair."""
