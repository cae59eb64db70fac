"""Speed measurements. Not part of the wheel."""
