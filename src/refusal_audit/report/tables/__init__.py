"""Each module here declares tables, with their figures, in `TABLES`: a list for each section of the page."""
