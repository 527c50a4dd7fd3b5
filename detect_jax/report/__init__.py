"""Summaries and the HTML report, made from a stored run alone."""
