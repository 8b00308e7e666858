"""The SQL that cbirdb runs. cbirdb.sqltext reads these files."""
