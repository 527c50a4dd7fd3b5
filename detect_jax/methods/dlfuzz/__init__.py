"""DLFuzz."""
