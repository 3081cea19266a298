import pytest


@pytest.fixture
def figures():
    """Draw off screen, and close the figures afterwards."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield
    plt.close("all")
