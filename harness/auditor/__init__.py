"""Whether a reported figure holds up."""
