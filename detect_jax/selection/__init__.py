"""Test selection: which inputs to label, and what their labels then say."""
