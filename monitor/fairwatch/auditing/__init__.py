"""One evaluation of whole files or frames, without state."""
