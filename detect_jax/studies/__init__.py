"""The DETECT paper's studies, which run several methods side by side."""
