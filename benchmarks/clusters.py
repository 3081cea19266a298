"""Annealed clusters against k-means and its relatives."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min

from benchmarks.annealing import seeded, table
from benchmarks.harness import (
    CLUSTER_SETS,
    Run,
    compare,
    geometric_mean,
    load,
    main,
)
from skgreedy import ODAClusterer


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


def number_of_clusters() -> None:
    sets = {name: (load(name)[0], len(np.unique(load(name)[1]))) for name in CLUSTER_SETS}
    sets["one Gaussian"] = (np.random.default_rng(0).normal(size=(5000, 2)), 1)
    for name, (X, true_size) in sets.items():
        found = [ODAClusterer(random_state=seed).fit(X).n_clusters_ for seed in range(3)]
        print(f"{name}: true {true_size}, found {found}")


if __name__ == "__main__":
    main(synthetic_clusters, real_clusters, number_of_clusters)
