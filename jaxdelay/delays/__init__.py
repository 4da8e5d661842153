"""From delays in ms to whole steps."""
