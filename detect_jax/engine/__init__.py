"""The Prober and the programs that it runs."""
