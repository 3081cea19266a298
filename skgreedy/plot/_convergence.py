"""Error against the number of atoms."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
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
from skgreedy.plot._drawing import Display, plain_legend
from skgreedy.plot._inputs import check_model

_REGRESSORS = (OrthogonalGreedyRegressor, RelaxedGreedyRegressor, PureGreedyRegressor)


def _predicted_order(model: Any) -> float | None:
    if isinstance(model, PureGreedyRegressor):
        return None
    atoms = model._one_dictionary
    power: int | None
    if isinstance(atoms, RidgeDictionary):
        power = atoms.power
    elif isinstance(atoms, HalfSpaceDictionary):
        power = 0
    else:
        power = {"heaviside": 0, "relu": 1}.get(atoms) if isinstance(atoms, str) else None
    if power is None or isinstance(model, RelaxedGreedyRegressor):
        return 0.5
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
            "auto" is the bound for a target of finite variation norm: 1/2 + (2k + 1) / (2d) for
            the orthogonal rule with ReLU^k atoms (Heaviside is k = 0) on d columns; 1/2 with
            other atoms, and for the relaxed rule; and no line for the pure rule.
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
        errors = estimator.residual_norms_ if training else _staged_errors(estimator, X, y)
        order = _predicted_order(estimator) if predicted_order == "auto" else predicted_order
        name = name or ("training error" if training else "error")
        return cls(errors, skip=skip, predicted_order=order, name=name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        (AUTO | integer(0)).check("skip", self.skip)
        ax, errors = self._use(ax), np.asarray(self.errors)
        sizes = np.arange(1, len(errors) + 1)
        skip = len(errors) // 10 if isinstance(self.skip, str) else self.skip
        tail = (sizes > skip) & (errors > 0)
        (self.line_,) = ax.plot(sizes, errors, ".-", lw=1, ms=4, label=f" {self.name}")
        self.order_, self.fitted_line_, self.predicted_line_ = np.nan, None, None
        if tail.sum() >= 2:
            slope, height = np.polyfit(np.log(sizes[tail]), np.log(errors[tail]), 1)
            ends, colour = sizes[tail][[0, -1]], self.line_.get_color()
            self.order_, fitted = float(-slope), np.exp(height + slope * np.log(ends))
            label = f" fitted order {self.order_:.3f}"
            (self.fitted_line_,) = ax.plot(ends, fitted, c=colour, lw=6, alpha=0.25, label=label)
            if (order := self.predicted_order) is not None:
                # Theory gives the slope alone, so the line starts where the fitted one does.
                predicted = fitted[0] * (ends / ends[0]) ** -float(order)
                label = f" predicted order {order:.3g}"
                (self.predicted_line_,) = ax.plot(ends, predicted, "--", c=colour, label=label)
        ax.set(xscale="log", xlabel="Atoms", ylabel="RMS error")
        if errors.any():
            ax.set_yscale("log", nonpositive="mask")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        ax.grid(which="both", lw=0.4, alpha=0.4)
        # The space before each label keeps matplotlib from hiding a name such as "_a".
        handles, labels = ax.get_legend_handles_labels()
        plain_legend(ax, handles, [label.removeprefix(" ") for label in labels])
        return self
