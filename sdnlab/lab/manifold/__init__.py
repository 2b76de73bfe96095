"""The Manifold lab."""
