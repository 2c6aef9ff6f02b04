"""Tables as journals print them, and as files."""
