"""An experiment, and how it is planned, searched and fitted."""
