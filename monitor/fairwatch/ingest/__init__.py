"""Turns a source's batches into typed, checked records."""
