"""Every plot, drawn once with Matplotlib, for the card, the reports and the page."""
