"""CSV and its relatives, as people and spreadsheets write them."""
