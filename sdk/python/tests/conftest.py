import pytest

from pintle import _registry


@pytest.fixture(autouse=True)
def _fresh_registry(monkeypatch):
    """Each test declares a plugin of its own."""
    monkeypatch.setattr(_registry, "current", _registry.Registry())
