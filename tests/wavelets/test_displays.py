"""The pictures of pyramid and scattering coefficients."""

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from skgreedy import ScatteringFeatures, WaveletPyramid
from skgreedy.plot import PyramidDisplay, ScatteringDisplay

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("figures")]
IMAGES = np.random.default_rng(0).random((3, 16, 24))


def tile_at(display, row_label, column_label):
    """Return the drawn value where two labelled ticks cross."""
    y, x = (
        next(tick.get_loc() for tick in axis.get_major_ticks() if tick.label1.get_text() == label)
        for axis, label in ((display.ax_.yaxis, row_label), (display.ax_.xaxis, column_label))
    )
    return display.image_.get_array()[int(y), int(x)]


@pytest.mark.parametrize("shape", [(151,), (33, 40)])
@pytest.mark.parametrize("mode", ["periodization", "symmetric"])
def test_pyramid_bands_are_those_of_pywavelets(shape, mode):
    rows = np.random.default_rng(0).random((3, *shape, 2))
    pyramid = WaveletPyramid("db2", n_levels=3, drop_levels=1, mode=mode, channels="last")
    display = PyramidDisplay.from_estimator(pyramid.fit(rows), rows, row=2, channel=1)
    coarse, *details = pywt.wavedecn(rows[2, ..., 1], "db2", mode, 3)
    for images, bands in zip(
        display.images_, [{"a" * len(shape): coarse}, *details[:2]], strict=True
    ):
        assert images.keys() == bands.keys()
        for key, band in bands.items():
            assert_allclose(images[key].get_array(), np.atleast_2d(band), atol=1e-12)
    extents = np.array(
        [image.get_extent() for level in display.images_ for image in level.values()]
    )
    assert len(np.unique(extents, axis=0)) == len(extents)
    whole = np.ptp(display.ax_.get_xlim()) * np.ptp(display.ax_.get_ylim())
    assert (extents[:, 1] - extents[:, 0]) @ (extents[:, 2] - extents[:, 3]) == whole


def test_a_grating_lights_the_tile_that_is_labelled_with_its_scale_and_angle():
    grating = np.cos(2 * np.pi * 0.1875 * np.arange(32)) * np.ones((1, 32, 1))
    model = ScatteringFeatures(3, n_angles=4, pooling="global", scaling=None).fit(grating)
    display = ScatteringDisplay.from_estimator(model, grating)
    assert tile_at(display, "scale 1", "90°") == display.coefficients.max()


@pytest.mark.parametrize(
    ("invariant", "labels", "column"),
    [
        (False, ("scale 0, 135°", "scale 1, 45°"), "order2_j0_a135_j1_a45"),
        (True, ("scale 0, scale 1", "turn 45°"), "order2_j0_j1_turn45"),
    ],
)
def test_second_order_tiles_follow_the_column_names(invariant, labels, column):
    model = ScatteringFeatures(2, n_angles=4, pooling="global", rotation_invariant=invariant)
    features = model.set_output(transform="pandas").fit_transform(IMAGES)
    display = ScatteringDisplay.from_estimator(model, IMAGES, row=1, order=2)
    assert tile_at(display, *labels) == pytest.approx(features[column][1])


def test_a_tone_lights_the_line_of_its_frequency():
    tone = np.sin(2 * np.pi * 0.0875 * np.arange(256))[None]
    model = ScatteringFeatures(5, n_per_octave=1, scaling=None).fit(tone)
    display = ScatteringDisplay.from_estimator(model, tone)
    brightest = display.image_.get_array().mean(axis=1).argmax()
    assert display.ax_.get_yticklabels()[brightest].get_text() == "0.0875"
