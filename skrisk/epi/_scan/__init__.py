"""Every exposure against every outcome."""
