"""Error against the number of atoms."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.utils import check_array, check_consistent_length

from skgreedy._core.parameters import AUTO, NONE, integer, real
from skgreedy._core.typing import Array, Data
from skgreedy.greedy import (
    HalfSpaceDictionary,
    OrthogonalGreedyRegressor,
    PureGreedyRegressor,
    RelaxedGreedyRegressor,
    RidgeDictionary,
)
from skgreedy.greedy.dictionaries import resolve
from skgreedy.plot._colours import unused_colour
from skgreedy.plot._drawing import Display
from skgreedy.plot._inputs import check_model
from skgreedy.plot._text import plain_legend
from skgreedy.plot._ticks import plain_ticks

_REGRESSORS = (OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor)


def _predicted_order(model: Any, errors: Array) -> float | None:
    """Return the order that Siegel & Xu prove, if their theorem speaks of these errors."""
    if not isinstance(model, OrthogonalGreedyRegressor):
        return None
    if model.loss != "squared_error" or model.alpha != 0:
        return None
    # Without a penalty, "auto" stands for "relu".
    atoms = resolve("relu" if model.dictionary == "auto" else model.dictionary)
    if isinstance(atoms, HalfSpaceDictionary):
        power = 0
    elif isinstance(atoms, RidgeDictionary) and not model.refine:
        power = atoms.power
    else:
        return None
    # The theorem bounds the error on the very samples that chose every atom.
    training = model.residual_norms_
    is_streamed = model._current._training_.solver.summary is None
    if is_streamed or hasattr(model, "n_search_samples_"):
        return None
    if not np.allclose(errors, training, rtol=1e-3, atol=1e-5 * training[0]):
        return None
    return 0.5 + (2 * power + 1) / (2 * len(model.encoded_features_))


def _staged_errors(model: Any, X: Data, y: Data) -> Array:
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither for the training error.")
    y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    check_consistent_length(X, y)
    if (given := y.size // len(y)) != (known := np.size(model.intercept_)):
        raise ValueError(f"y has {given} outputs, but the model has {known}.")
    return np.sqrt([np.mean((f.ravel() - y.ravel()) ** 2) for f in model.staged_predict(X)])


class ConvergenceDisplay(Display):
    """A greedy regressor's error against its number of atoms, on logarithmic axes.

    An error that falls like ``n ** -p`` has order p. Several displays may share one `ax`.

    Parameters
    ----------
    errors : ndarray of shape (n_atoms,)
        The RMS error with 1, 2, ... atoms.
    skip : int or "auto", default="auto"
        How many early errors to leave out of the fitted order. "auto" is a tenth of them.
    predicted_order : float, optional
    name : str, default="error"
        For the legend.

    Attributes
    ----------
    order_ : float
        The least-squares order. NaN if fewer than two positive errors are left to fit.
    line_, fitted_line_, predicted_line_ : matplotlib Line2D or None
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from skgreedy import OrthogonalGreedyRegressor
    >>> from skgreedy.plot import ConvergenceDisplay
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> model = OrthogonalGreedyRegressor(30, refine=False, alpha=0, random_state=0)
    >>> display = ConvergenceDisplay.from_estimator(model.fit(X, np.sin(5 * X.prod(axis=1))))
    >>> display.predicted_order
    1.25
    """

    def __init__(
        self,
        errors: Array,
        *,
        skip: int | str = "auto",
        predicted_order: float | None = None,
        name: str = "error",
    ) -> None:
        self.errors = errors
        self.skip = skip
        self.predicted_order = predicted_order
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data = None,
        y: Data = None,
        *,
        skip: int | str = "auto",
        predicted_order: Any = "auto",
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the error of each stage of `staged_predict`.

        Parameters
        ----------
        estimator : fitted greedy regressor
        X, y : array-like, optional
            The rows to measure on. By default, the training error is drawn.
        skip : int or "auto", default="auto"
            How many early errors to leave out of the fitted order. "auto" is a tenth of them.
        predicted_order : float, "auto" or None, default="auto"
            "auto" draws the order 1/2 + (2k + 1) / (2d) of Siegel & Xu, for d features, only where
            their theorem applies. That is to the training error of an `OrthogonalGreedyRegressor`
            after `fit`, with the squared error, ``refine=False, alpha=0``, and ReLU^k atoms or
            half-spaces (k = 0). A number is drawn for any model.
        name : str, optional
            For the legend.
        ax : matplotlib Axes, optional

        Returns
        -------
        ConvergenceDisplay
        """
        check_model(cls, estimator, *_REGRESSORS)
        (AUTO | NONE | real(0)).check("predicted_order", predicted_order)
        if estimator.n_atoms_ == 0:
            raise ValueError(
                "The model has no atoms, so there is no curve to draw: it stopped at a constant, "
                f"with stop_reason_={estimator.stop_reason_!r}."
            )
        training = X is None and y is None
        if training and not hasattr(estimator, "residual_norms_"):
            raise ValueError("With this loss, the model keeps no training errors. Pass X and y.")
        errors = estimator.residual_norms_ if training else _staged_errors(estimator, X, y)
        order = predicted_order
        if order == "auto":
            order = _predicted_order(estimator, errors)
        name = name or ("training error" if training else "error")
        return cls(errors, skip=skip, predicted_order=order, name=name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        (AUTO | integer(0)).check("skip", self.skip)
        ax, errors = self._use(ax), np.asarray(self.errors)
        sizes = np.arange(1, len(errors) + 1)
        skip = len(errors) // 10 if isinstance(self.skip, str) else self.skip
        tail = (sizes > skip) & (errors > 0)
        self.line_ = self._line(sizes, errors, self.name, marker="." if len(sizes) <= 100 else "")
        self.order_, self.fitted_line_, self.predicted_line_ = np.nan, None, None
        if tail.sum() >= 2:
            slope, height = np.polyfit(np.log(sizes[tail]), np.log(errors[tail]), 1)
            ends = sizes[tail][[0, -1]]
            self.order_, fitted = float(-slope), np.exp(height + slope * np.log(ends))
            self.fitted_line_ = self._line(ends, fitted, f"fitted order {self.order_:.3f}", ls="--")
            if (order := self.predicted_order) is not None:
                # Theory gives the slope alone, so the line starts where the fitted one does.
                predicted = fitted[0] * (ends / ends[0]) ** -float(order)
                label = f"predicted order {order:.3g}"
                self.predicted_line_ = self._line(ends, predicted, label, ls=":")
        ax.set(xscale="log", xlabel="Number of atoms", ylabel="Root mean squared error")
        if errors.any():
            ax.set_yscale("log", nonpositive="mask")
        plain_ticks(ax.xaxis, integer=True)
        plain_ticks(ax.yaxis)
        ax.grid(lw=0.4, alpha=0.5)
        handles, labels = ax.get_legend_handles_labels()
        plain_legend(ax, handles, [label.removeprefix(" ") for label in labels])
        return self

    def _line(self, sizes: Array, errors: Array, label: str, **style: Any) -> Line2D:
        # The space before the label keeps matplotlib from hiding a name such as "_a".
        colour = unused_colour(self.ax_)
        return self.ax_.plot(sizes, errors, color=colour, label=f" {label}", ms=5, **style)[0]
