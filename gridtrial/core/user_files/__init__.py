"""A plugin's own modules and data files: finding them, and keeping them apart from other plugins'."""
