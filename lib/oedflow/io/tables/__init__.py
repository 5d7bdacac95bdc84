"""Finding and reading a table in a text file, a workbook or a DataFrame."""
