"""Machine learning: tables in, models and scores out."""
