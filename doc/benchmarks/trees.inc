Trees
-----

``python -m benchmarks.trees``

MNIST accuracy by level, in %, for the pipeline in :doc:`trees`. The paper's settings are four levels,
the last two on scattering, one path and no tuning.

===============================  ==========  =======  =======  =======  =======
model                            prototypes  level 1  level 2  level 3  level 4
===============================  ==========  =======  =======  =======  =======
ours                             1,960       89.7     97.3     99.16
ours, with the paper's settings  1,660       78.1     90.0     93.7     94.9
as reported by Mavridis & Baras  1,960       82       89                97.21
===============================  ==========  =======  =======  =======  =======

From pixels to test predictions, the pipeline takes 12 s. Kymatio, a square root, a whitening
``PCA(192)`` and ``SVC(C=10)`` take 139 s, and are more accurate, at 99.28% (one run of each).

On the same features, with the two models of each pair timed side by side:

======================================  ===============  =======================
pair                                    accuracy, %      predict 10,000 rows, ms
======================================  ===============  =======================
tree of 1,960, and flat model of 1,960  99.16 and 99.27  40 and 141
tree of 1,000, and tree of 10,000       99.19 and 99.07  34 and 61
======================================  ===============  =======================

The largest tree is a little less accurate: it has about six training rows a leaf.

With defaults, a tree scores 97.3% on letter and 99.94% on shuttle, like the flat classifier. With so
few columns it is no faster, and on shuttle it is six times as large.

On MNIST's pixels, ``TreeODAClusterer(1024)`` has 0.90 of the inertia of ``BisectingKMeans(1024)``. It
fits in 0.73 s against 2.06 s, and predicts 2.4 times as fast.
