"""Reads load and PV profiles from CSV files, as meters, utilities and spreadsheets export them."""
