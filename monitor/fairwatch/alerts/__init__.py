"""Decides when to page, within a budget of false pages, and when to warn of drift."""
