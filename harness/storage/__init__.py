"""The cache, digests, folders and files."""
