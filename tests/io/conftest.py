import pytest


@pytest.fixture
def models(shared_data):
    return shared_data / "models"
