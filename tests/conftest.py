import pytest


@pytest.fixture
def figures():
    """Draw off screen, with no figures left before or after."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    plt.close("all")
    yield
    plt.close("all")
