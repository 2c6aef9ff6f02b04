"""Maximum likelihood: fits, profiles and separation."""
