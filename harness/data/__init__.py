"""From files to samples, groups, splits and pixels."""
