"""Configs and tables, and building the library's types from them."""
