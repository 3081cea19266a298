Streams
-------

Drift
~~~~~

``python -m benchmarks.streams drift steady_streams``

Each row is predicted and then learned, in one call each. Accuracy in %, of
``ODAClassifier(half_life="auto")`` and of river 0.28's ``ARFClassifier``. The generated streams are
river's, with 12,000 rows and a new concept every 3,000.

=================  ====  =====  =====================
stream             ours  river  repeat the last label
=================  ====  =====  =====================
electricity        91.6  85.6   85.3
weather            79.7  78.1   68.0
SEA, abrupt        86.5  84.5   53.5
SEA, gradual       85.6  84.2   53.4
Sine, abrupt       95.4  92.5   50.6
Sine, gradual      85.3  84.5   50.6
Agrawal, abrupt    90.7  80.2   52.7
Agrawal, gradual   85.5  78.2   52.3
RBF, abrupt        88.2  71.3   27.4
RBF, gradual       86.1  70.8   27.1
=================  ====  =====  =====================

river is 4 to 7 times as fast: it takes about 0.08 ms a row, and we take 0.3 to 0.5 ms. The defaults were
chosen with the first 9,000 rows of electricity and weather in view.
On steady streams, "auto" costs nothing on satimage, and 0.6 points on letter.

One pass
~~~~~~~~

``python -m benchmarks.streams classifiers single_rows``

Accuracy in % after one shuffled pass in batches of 256, and in brackets the seconds that it took. The
tuned MLP has ``batch_size=32, learning_rate_init=0.005``, and SGD has ``average=True``.

========================  ============  ============  ============
model                     satimage      letter        MNIST pixels
========================  ============  ============  ============
``ODAClassifier``         90.0 (0.13)   95.0 (0.31)   97.3 (3.1)
``MLPClassifier``         77.3 (0.043)  54.6 (0.21)   93.6 (1.1)
``MLPClassifier``, tuned  84.8 (0.083)  82.2 (0.40)   95.9 (2.0)
``SGDClassifier``         80.4 (0.046)  68.2 (0.63)   91.0 (2.1)
========================  ============  ============  ============

As geometric means, we take in 0.44 times the rows a second of the default MLP, and 0.82 times those of
the tuned one. We have 400 to 750 prototypes where it has 100 neurons, replay remembered rows, and keep
``prototype_table`` up to date. Raw tables score within 0.4 points of standardised ones. On single rows
of letter, ``predict`` is 2.5 times as fast as ``SGDClassifier``'s, and ``partial_fit`` 98 times.

``python -m benchmarks.streams against_fit``

The loss after one pass in batches of 1,024, over that of ``fit``, on the raw tables of 4,000 rows or
more. The greedy models fit afresh up to 4,096 rows, and fall behind only on the longest tables.

==========================  ==============  ========
model                       geometric mean  at worst
==========================  ==============  ========
OrthogonalGreedyRegressor   1.03            1.10
OrthogonalGreedyClassifier  1.13            2.4
ODARegressor                1.13            1.4
ODAClassifier               1.48            2.0
==========================  ==============  ========

``python -m benchmarks.streams pipelines sorted_and_drifting``

=====================================================  ===========
one pass of MNIST                                      accuracy, %
=====================================================  ===========
``ScatteringFeatures`` and ``ODAClassifier``           98.76
the tree pipeline                                      98.03
pixels, sorted by class                                94.2
pixels, ``half_life=2000``, after 30,000 rows          95.7
the same, ten half-lives after the labels swap places  95.8
=====================================================  ===========

Clusters
~~~~~~~~

``python -m benchmarks.streams clusters patches``

The inertia of one pass of ``ODAClusterer`` over that of ``MiniBatchKMeans``, which is 4 to 6 times as
fast on shuffled rows and 4 to 19 times on sorted ones.

========  ====  ====  ====  =========  ====  ======
order     s1    s4    a3    unbalance  d31   birch1
========  ====  ====  ====  =========  ====  ======
shuffled  0.81  0.94  0.76  0.57       0.88  0.83
sorted    0.14  0.45  0.16  0.01       0.19  0.31
========  ====  ====  ====  =========  ====  ======

On 200,000 colour patches of 6 x 6 with K = 256, ``ODAClusterer`` has 0.95 of its inertia in 3.1 times
its time, and ``TreeODAClusterer`` 0.98 in 1.6 times.
