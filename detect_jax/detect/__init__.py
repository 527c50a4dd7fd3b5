"""The DETECT method: screening, mining, voting and boundary search."""
