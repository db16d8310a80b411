"""Keeps frameworks working when their native modules are missing or unfit."""
