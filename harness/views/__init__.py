"""What people read: tables, pictures and the report."""
