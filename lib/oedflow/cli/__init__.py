"""The `oedflow` command."""
