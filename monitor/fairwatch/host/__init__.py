"""Finds plugins and calls them under guard."""
