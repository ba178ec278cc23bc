"""t-SNE, by openTSNE."""

import numpy as np
from joblib import cpu_count
from openTSNE import TSNEEmbedding, affinity, initialization, nearest_neighbors, tsne
from sklearn.neighbors import NearestNeighbors

from gridtrial.core.seeds import stream, stream_key
from gridtrial.ml.tsne.rows import Array

PERPLEXITY, EXAGGERATION, EXAGGERATED_ITERATIONS = 30, 12, 250
# Iterations, exaggeration, roughness of the far forces, and momentum. Clusters form even if it is rough, and
# a high momentum then spreads them in half the usual steps. Only the last steps need accuracy.
STAGES = ((EXAGGERATED_ITERATIONS, EXAGGERATION, 1.2, 0.8), (220, 1, 0.8, 0.95), (50, 1, 0.5, 0.8))
FFT_FROM_ROWS = 30_000
ROWS_PER_JOB = 1000  # With fewer, on a busy machine, threads would mostly wait for each other.


def embed_points(features: Array, perplexity: float, seed: int) -> tuple[Array, float]:
    """Each row's place in two dimensions, and the KL divergence."""
    rows, key = len(features), stream_key(seed, "t-SNE") % 2**32
    jobs = min(cpu_count(), 1 + rows // ROWS_PER_JOB)
    # Exact neighbours by matrix products are quicker than any tree at these sizes.
    distances, neighbours = (
        NearestNeighbors(algorithm="brute")
        .fit(features)
        .kneighbors(n_neighbors=min(int(3 * perplexity), rows - 1))
    )
    index = nearest_neighbors.PrecomputedNeighbors(
        neighbours, (distances / (distances.mean() or 1)).astype(float)
    )
    affinities = affinity.PerplexityBasedNN(perplexity=perplexity, knn_index=index, n_jobs=jobs)
    # A second column gives PCA two components even where there is one feature.
    padded = np.column_stack(
        [features, 1e-6 * features.std() * stream(seed, "t-SNE").standard_normal(rows, np.float32)]
    )
    start = initialization.pca(padded, random_state=key).astype(float)
    method = "fft" if rows >= FFT_FROM_ROWS else "bh"
    places = TSNEEmbedding(start, affinities, negative_gradient_method=method, n_jobs=jobs, random_state=key)
    for iterations, exaggeration, theta, momentum in STAGES:
        places.optimize(
            iterations,
            inplace=True,
            exaggeration=exaggeration,
            theta=theta,
            ints_in_interval=2 * theta,
            momentum=momentum,
            max_step_norm=5,
        )
    points = np.array(places)
    return points, float(tsne.kl_divergence_bh(points, affinities.P, 1, {"theta": 0.2}, None, True, jobs)[0])
