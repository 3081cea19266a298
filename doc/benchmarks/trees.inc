Trees
-----

``python -m benchmarks.trees``

MNIST accuracy by level, in %, for the pipeline in :doc:`trees`. The paper's settings are four levels,
the last two on scattering, one path and no tuning.

===============================  ==========  =======  =======  =======  =======
model                            prototypes  level 1  level 2  level 3  level 4
===============================  ==========  =======  =======  =======  =======
ours                             1,960       90.4     97.4     99.14
ours, with the paper's settings  1,660       78.1     90.0     93.8     95.0
as reported by Mavridis & Baras  1,960       82       89                97.21
===============================  ==========  =======  =======  =======  =======

From pixels to test predictions, the pipeline takes 32 s. Kymatio, a square root, a whitening
``PCA(192)`` and ``SVC(C=10)`` take minutes, and are more accurate, at 99.28% (one separate run).

On the same features, with the two models of each pair timed side by side:

======================================  ===============  =======================
pair                                    accuracy, %      predict 10,000 rows, ms
======================================  ===============  =======================
tree of 1,960, and flat model of 1,960  99.14 and 99.13  116 and 392
tree of 1,000, and tree of 10,000       99.18 and 99.03  101 and 176
======================================  ===============  =======================

The largest tree is a little less accurate: it has about six training rows a leaf.

With defaults, a tree scores 97.1% on letter and 99.98% on shuttle, close to the flat classifier. With so
few columns it is no faster, and on shuttle it is twice as large.

On MNIST's pixels, ``TreeODAClusterer(1024)`` has 0.90 of the inertia of ``BisectingKMeans(1024)``. It
fits in 1.9 s against 7.7 s, and predicts 4.2 times as fast.
