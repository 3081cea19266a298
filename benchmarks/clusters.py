"""Annealed clusters against k-means and its relatives."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import (
    adjusted_rand_score,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    silhouette_score,
)
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize, scale

from benchmarks.annealing import seeded, table
from benchmarks.harness import (
    CLUSTER_SETS,
    Run,
    compare,
    geometric_mean,
    load,
    main,
    options,
)
from skgreedy import ODAClusterer, TreeODAClusterer

SWEPT = range(1, 26)


def _centres(name: str, X: Any, size: int, seed: int) -> Any:
    if name == "faiss":
        import faiss

        search = faiss.Kmeans(X.shape[1], size, seed=seed, min_points_per_centroid=1)
        search.train(X)
        return search.centroids
    if name == "bkmeans":
        from bkmeans import BKMeans

        return BKMeans(n_clusters=size, random_state=seed).fit(X).cluster_centers_
    model = ODAClusterer(size) if name == "ODAClusterer" else KMeans(size, n_init=int(name[14:-1]))
    return seeded(model, seed).fit(X).cluster_centers_


def _cluster(name: str, X: Any, size: int, truth: Any, run: Run) -> None:
    with run.timing("fit"):
        centres = _centres(name, X, size, run.seed)
    run.report(
        inertia=(
            pairwise_distances_argmin_min(X.astype(float), centres.astype(float))[1] ** 2
        ).sum()
    )
    if truth is not None:
        pairs = [(truth, centres), (centres, truth)]
        run.report(
            centroid_index=max(size - len(set(pairwise_distances_argmin(*p))) for p in pairs)
        )


def _clustering(sets: list[str], seeds: int | None) -> None:
    names = ["ODAClusterer", "KMeans(n_init=10)", "bkmeans", "KMeans(n_init=1)", "faiss"]
    speedups = []
    for title in sets:
        if title in CLUSTER_SETS:
            X, y = load(title)
            truth = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        else:
            X, truth = table(title)[0][:20_000], None
        size = 100 if truth is None else len(truth)
        found = compare(
            title, {name: partial(_cluster, name, X, size, truth) for name in names}, seeds
        )
        best = {key: min(found[name][key] for name in names[1:3]) for key in ("fit", "inertia")}
        speedups.append(best["fit"] / found["ODAClusterer"]["fit"])
        ratio = found["ODAClusterer"]["inertia"] / best["inertia"]
        print(f"  inertia / best peer's {ratio:.4f}; {speedups[-1]:.1f}x the faster peer")
    print(f"geometric mean: {geometric_mean(speedups):.1f}x")


def synthetic_clusters() -> None:
    _clustering(CLUSTER_SETS, 10)


def real_clusters() -> None:
    _clustering(["letter", "mnist"], None)


def _by_silhouette(X: Any, seed: int) -> Any:
    found = (KMeans(size, random_state=seed).fit_predict(X) for size in SWEPT[1:])
    return max(found, key=lambda labels: silhouette_score(X, labels))


def _by_bic(X: Any, seed: int) -> Any:
    kinds = product(SWEPT, ["full", "spherical"])
    mixtures = (GaussianMixture(k, covariance_type=c, random_state=seed).fit(X) for k, c in kinds)
    return min(mixtures, key=lambda mixture: mixture.bic(X)).predict(X)


COUNTERS: dict[str, Callable[[Any, int], Any]] = {
    "ODAClusterer": lambda X, seed: ODAClusterer(random_state=seed).fit_predict(X),
    "TreeODAClusterer": lambda X, seed: TreeODAClusterer(random_state=seed).fit_predict(X),
    "stream": lambda X, seed: ODAClusterer(random_state=seed).partial_fit(X).labels_,
    "silhouette": _by_silhouette,
    "BIC": _by_bic,
}


def _count(name: str, X: Any, y: Any, run: Run) -> None:
    order = np.random.default_rng(run.seed).permutation(len(X))
    with run.timing("fit"):
        labels = COUNTERS[name](X[order], run.seed)
    run.report(ari=adjusted_rand_score(y[order], labels), right=len(set(labels)) == len(set(y)))


def _counting(sets: Iterable[tuple[str, Any, Any]], seeds: int | None = None) -> None:
    names = options.models or list(COUNTERS)
    for name in names:  # Load the compiled kernels.
        COUNTERS[name](np.random.default_rng(0).normal(size=(300, 2)), 0)
    found = [compare(t, {n: partial(_count, n, X, y) for n in names}, seeds) for t, X, y in sets]
    for name in names:
        ari, right = (np.mean([one[name][key] for one in found]) for key in ("ari", "right"))
        ratios = [one[name]["fit"] / one[names[0]]["fit"] for one in found]
        print(
            f"{name}: adjusted Rand index {ari:.3f}, true K {right:.0%}, "
            f"{sum(one[name]['fit'] for one in found):.3g} s; over the first's time, "
            f"{geometric_mean(ratios):.1f} in the geometric mean and at least {min(ratios):.1f}"
        )


def labelled_sets() -> None:
    """The sets in the folder `clusters`, standardised."""
    names = sorted(f"clusters/{path.stem}" for path in options.data.glob("clusters/*.npz"))
    _counting((name, scale(load(name)[0].astype(float)), load(name)[1]) for name in names)


def _mixture(rng: np.random.Generator) -> tuple[str, Any, Any]:
    """Return Gaussians of unequal size, spread and elongation, a few deviations apart."""
    width = int(rng.choice([1, 2, 3, 5, 10, 30, 100, 1000]))
    count, gap = int(rng.integers(2, 13 if width > 1 else 6)), rng.uniform(4.5, 8)
    sizes = np.maximum(25, rng.choice([40, 100, 300]) * rng.lognormal(0, 0.8, count)).astype(int)
    spreads, lengths = rng.lognormal(0, 0.4, count), rng.uniform(0, 4, count)
    axes = normalize(rng.normal(size=(count, width))) * lengths[:, None]
    # Rows show a direction less well among many columns.
    gap *= max(1, (width / 20) ** 0.25)
    centres, reach = np.zeros((1, width)), 1.0
    while (k := len(centres)) < count:
        steps = (centre := reach * normalize(rng.normal(size=(1, width)))) - centres
        lines = normalize(steps)
        own = spreads[k] * np.hypot(1, lines @ axes[k])
        others = spreads[:k] * np.hypot(1, (lines * axes[:k]).sum(axis=1))
        if (np.linalg.norm(steps, axis=1) > gap * (own + others) / 2).all():
            centres, reach = np.vstack([centres, centre]), 1.0
        reach *= 1.02
    y = np.repeat(np.arange(count), sizes)
    noise = rng.normal(size=(len(y), width)) + rng.normal(size=(len(y), 1)) * axes[y]
    return f"{count} clusters, {len(y)} x {width}", centres[y] + spreads[y, None] * noise, y


def mixtures() -> None:
    rng = np.random.default_rng(2027)
    _counting((_mixture(rng) for _ in range(100)), 1)


def number_of_clusters() -> None:
    for name in CLUSTER_SETS:
        X, y = load(name)
        for form, rows in ("raw", X), ("standardised", scale(X.astype(float))):
            found = [ODAClusterer(random_state=seed).fit(rows).n_clusters_ for seed in range(10)]
            print(f"{name}, {form}: true {len(set(y))}, found {found}")


def no_clusters() -> None:
    rng, found = np.random.default_rng(2027), []
    for shape in product([20, 100, 500, 3000], [1, 2, 3, 5, 10, 30, 100, 1000]):
        for seed in range(5):
            scales = np.geomspace(1, 3**seed, shape[1])
            for X in rng.normal(size=shape), rng.random(shape):
                found.append(ODAClusterer(random_state=seed).fit(X * scales).n_clusters_)
    print(f"one cluster in {found.count(1)} of {len(found)} Gaussians and uniform boxes")


if __name__ == "__main__":
    main(
        synthetic_clusters, real_clusters, labelled_sets, mixtures, number_of_clusters, no_clusters
    )
