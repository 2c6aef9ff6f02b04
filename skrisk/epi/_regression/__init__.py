"""Tables of regression estimates."""
