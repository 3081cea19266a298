"""The annealing against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import gamma, multivariate_normal, norm

from skgreedy import ODAClassifier, ODAClusterer
from skgreedy.annealing._model.codebook import Codebook, Embedded
from skgreedy.annealing._model.space import fit_space
from skgreedy.annealing._solvers.annealer import Annealer, Schedule
from skgreedy.annealing._solvers.merging import merge_path
from skgreedy.annealing._solvers.online import MEMORY, absorb
from skgreedy.annealing._solvers.optimizer import Optimizer, with_metric
from skgreedy.annealing._tasks.classification import Classification
from skgreedy.annealing._tasks.regression import Regression

DEFINITIONS = {
    "squared_euclidean": lambda x, mu: ((x - mu) ** 2).sum(axis=-1),
    "kl": lambda x, mu: (x * np.log(x / mu) - x + mu).sum(axis=-1),
    "itakura_saito": lambda x, mu: (x / mu - np.log(x / mu) - 1).sum(axis=-1),
}


def annealer_for(X, divergence="squared_euclidean", start=None):
    space, n = fit_space(divergence, X, np.ones(len(X))), len(X)
    begin = None if start is None else (space.locate(start), np.zeros(len(start), int))
    rng = np.random.default_rng(0)
    return Annealer(space, space.embed(X), np.ones(n), np.zeros(n, int), rng, begin)


@pytest.mark.parametrize("width", [2, 10, 50])
def test_a_gaussian_cloud_splits_at_twice_its_top_variance(width):
    X = np.random.default_rng(0).normal(size=(2000, width)) * np.linspace(3, 1, width) + 7
    critical = 2 * np.linalg.eigvalsh(np.cov(X.T))[-1]
    history = ODAClusterer(2, cooling=0.8, random_state=0).fit(X).history_
    first_split = history["temperature"][np.argmax(history["n_prototypes"] > 1)]
    assert 0.8 * critical <= first_split <= critical


@pytest.mark.parametrize(("share", "parted"), [(1.1, False), (0.8, True)])
def test_a_pair_stays_apart_only_below_the_critical_temperature(share, parted):
    X = np.random.default_rng(0).normal(size=(4000, 2)) * [2, 1]
    annealer = annealer_for(X, start=np.array([[-1.0, 0], [1, 0]]))
    annealer.temperature = share * 2 * X[:, 0].var() / annealer.space.size
    for _ in range(150):
        annealer.step()
    gap = np.ptp(annealer.space.restore(annealer.points)[:, 0])
    assert gap > 1 if parted else gap < 0.01


@pytest.mark.parametrize("divergence", DEFINITIONS)
def test_batch_steps_never_raise_the_free_energy(divergence):
    X = np.random.default_rng(1).gamma(3, size=(600, 3))
    annealer = annealer_for(X, divergence, start=X[:6])
    annealer.temperature = annealer.first_critical / 4
    temperature, energies = annealer.temperature * annealer.space.size, []
    for _ in range(25):
        distances = DEFINITIONS[divergence](X[:, None], annealer.space.restore(annealer.points))
        energies.append(
            -temperature * logsumexp(-distances / temperature, 1, annealer.masses).mean()
        )
        annealer.step()
    assert np.diff(energies).max() < 1e-7 * energies[0]
    assert energies[-1] < 0.999 * energies[0]


def test_the_online_recursion_reaches_the_batch_fixed_point():
    X = np.random.default_rng(0).normal(size=(100_000, 2)) * [2, 1]
    start = np.array([[-0.5, 0.3], [0.5, -0.3]])
    batch = annealer_for(X, start=start)
    batch.temperature, space = batch.first_critical / 2, batch.space
    for _ in range(60):
        batch.step()
    online = Codebook.of(space, space.locate(start), np.ones(2), batch.temperature)
    for Z in np.split(batch.Z, 2000):
        shares = replace(online, bias=np.log(online.masses)).score(Z)
        shares.associate()
        online = absorb(online, shares, Z, MEMORY)
    expected, found = space.restore(batch.points), space.restore(online.points)
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_a_start_far_outside_the_data_ends_as_well_as_any():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2)) + 6 * rng.integers(3, size=(1500, 2))
    distortions = []
    for start in (None, np.array([[1e4, -1e4]]), 1e3 + rng.normal(size=(5, 2))):
        annealer = annealer_for(X, start=start)
        distortions.append(annealer.anneal(30, Schedule(0.8, 1e-9)).entries[-1][2])
    assert max(distortions) < 1.1 * min(distortions)
    far = ODAClusterer(9, warm_start=True, random_state=0).fit(X + 1e3).fit(X)
    assert far.inertia_ == pytest.approx(ODAClusterer(9, random_state=0).fit(X).inertia_, rel=1e-3)


@pytest.mark.parametrize("fine_tune", [True, False])
def test_the_error_approaches_the_bayes_risk(fine_tune):
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [2.5, 2.5], [2.5, 0], [0, 2.5]])
    source = rng.choice(4, 30_000, p=[0.35, 0.35, 0.15, 0.15])
    X, y = centres[source] + rng.normal(size=(30_000, 2)), source // 2
    joint = norm.pdf(X[20_000:, None], centres).prod(axis=2) * [0.35, 0.35, 0.15, 0.15]
    truth = joint[:, 2:].sum(axis=1) / joint.sum(axis=1)
    model = ODAClassifier(fine_tune=fine_tune, random_state=0).fit(X[:20_000], y[:20_000])
    assert 1 - model.score(X[20_000:], y[20_000:]) < np.mean((truth > 0.5) != y[20_000:]) + 0.01
    assert np.abs(model.predict_proba(X[20_000:])[:, 1] - truth).mean() < 0.04


def test_score_samples_approaches_the_true_density():
    rng = np.random.default_rng(0)
    centres, shares = np.array([[0, 0], [9, 0], [3, 8]]), [0.5, 0.3, 0.2]
    X = centres[rng.choice(3, 6000, p=shares)] + 1.5 * rng.normal(size=(6000, 2))
    truth = np.log(
        sum(s * multivariate_normal(c, 1.5**2).pdf(X) for s, c in zip(shares, centres, strict=True))
    )
    assert np.abs(ODAClusterer(3, random_state=0).fit(X).score_samples(X) - truth).mean() < 0.05


def test_the_itakura_saito_density_is_the_gamma():
    X = np.random.default_rng(0).gamma(20, 3, size=(5000, 1))
    model = ODAClusterer(1, divergence="itakura_saito", random_state=0).fit(X)
    assert np.abs(model.score_samples(X) - gamma.logpdf(X[:, 0], 20, scale=3)).mean() < 0.03


@pytest.mark.parametrize("divergence", DEFINITIONS)
def test_transform_is_the_divergence_by_its_definition(divergence):
    X = np.random.default_rng(0).gamma(2, size=(300, 4)) * [1, 10, 0.1, 1]
    model = ODAClusterer(5, divergence=divergence, random_state=0).fit(X)
    expected = DEFINITIONS[divergence](X[:, None], model.cluster_centers_)
    found = model.transform(X) ** (2 if divergence == "squared_euclidean" else 1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_array_equal(model.labels_, expected.argmin(axis=1))
    assert model.inertia_ == pytest.approx(expected.min(axis=1).sum())
    memberships = np.exp(
        -expected / model.temperature_ - logsumexp(-expected / model.temperature_, 1)[:, None]
    )
    np.testing.assert_allclose(model.predict_proba(X), memberships, atol=1e-5)


def test_merge_costs_are_those_of_scipys_ward_linkage():
    from scipy.cluster.hierarchy import ward

    X = np.random.default_rng(0).normal(size=(60, 3))
    space = fit_space("squared_euclidean", X, np.ones(60))
    costs = merge_path(space, space.locate(X), np.ones(60), 59)[2] * space.size
    np.testing.assert_allclose(costs, ward(X)[:, 2] ** 2 / 2, rtol=1e-4)


@pytest.mark.parametrize("divergence", DEFINITIONS)
@pytest.mark.parametrize("regress", [False, True])
def test_tuning_follows_the_numerical_gradient(divergence, regress, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.gamma(4, size=(40, 3))
    space = replace(fit_space(divergence, X, np.ones(40)), precision="float64")
    codebook = with_metric(
        Codebook.of(space, space.locate(X[:4]), np.ones(4), 2.0, np.arange(4) % 2)
    )
    targets = rng.integers(2, size=40)
    if regress:
        codebook, targets = (
            replace(codebook, models=rng.normal(size=(4, 1, 4))),
            rng.normal(size=(40, 1)),
        )
    rows = Embedded(space.embed(X), targets, np.ones(40))

    def gain(model):
        values = model.score(rows.Z).values
        shares = np.exp(values - logsumexp(values, axis=0))
        if regress:
            return (
                -((np.einsum("kb,kmj,bj->bm", shares, model.models, rows.Z) - targets) ** 2).sum()
                / 2
            )
        return np.log((shares * (model.labels[:, None] == targets)).sum(axis=0)).sum()

    slopes = {}

    def record(self, name, slope, rate, damping):
        slopes[name] = slope.copy()
        return 0 * slope

    monkeypatch.setattr(Optimizer, "adam", record)
    task = Regression() if regress else Classification()
    Optimizer(1.0).step(task, codebook, rows, 1.0, rng)
    # Adam is blind to these positive factors, so the optimizer leaves them out.
    slopes["points"] = (
        slopes["points"] * space.stiffness(codebook.points) * 2 / codebook.temperature
    )
    for name, slope in slopes.items():
        value = getattr(codebook, name)
        nudge = 1e-6 * rng.normal(size=value.shape)
        change = gain(replace(codebook, **{name: value + nudge})) - gain(codebook)
        assert change == pytest.approx((slope * nudge).sum(), rel=1e-3), name
