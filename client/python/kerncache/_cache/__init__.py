"""What every hook needs of the cache: this user's local files, and notices."""
