Streams
-------

Classifiers
~~~~~~~~~~~

``python -m benchmarks.streams classifiers row_by_row_peers single_rows``

Accuracy in % after one shuffled pass in batches of 256, and in brackets the seconds that it took. The
tuned MLP has ``batch_size=32, learning_rate_init=0.005``, and SGD has ``average=True``.

========================  ============  ============  ============
model                     satimage      letter        MNIST pixels
========================  ============  ============  ============
``ODAClassifier``         89.7 (0.033)  95.6 (0.074)  97.06 (0.96)
``MLPClassifier``         77.3 (0.027)  54.6 (0.090)  93.6 (0.53)
``MLPClassifier``, tuned  84.8 (0.040)  82.2 (0.142)  95.9 (1.07)
``SGDClassifier``         80.4 (0.024)  68.2 (0.256)  91.0 (1.04)
========================  ============  ============  ============

As geometric means, we take in 0.81 times the rows a second of the default MLP, and 1.37 times those of
the tuned one. We have 400 to 750 prototypes where it has 100 neurons, and replay remembered rows. Raw
tables score within 0.3 points of standardised ones.

Two peers take one row at a time. They are given the first 5,000 rows of MNIST, and all are scored on
2,000 test rows.

========================================  ========  ======  =====  ==============
..                                        satimage  letter  MNIST  geometric mean
========================================  ========  ======  =====  ==============
our accuracy, %                           89.7      95.8    91.6
river's ``AMFClassifier``, %              89.1      90.1    80.2
our speed over river's                    7.0       11.5    32     13.7
our speed over Mavridis & Baras' package  36        176     11     41
========================================  ========  ======  =====  ==============

On single rows of letter, ``predict`` is 7.6 times as fast as ``SGDClassifier``'s, and ``partial_fit`` 97
times.

``python -m benchmarks.streams pipelines sorted_and_drifting ten_million_rows``

=====================================================  ===========
one pass of MNIST                                      accuracy, %
=====================================================  ===========
``ScatteringFeatures`` and ``ODAClassifier``           98.70
the tree pipeline                                      97.90
pixels, sorted by class                                94.6
pixels, ``half_life=2000``, after 30,000 rows          95.7
the same, ten half-lives after the labels swap places  95.5
=====================================================  ===========

Over ten million rows of 16 columns, each million takes 6.5 to 7.2 s, resident memory does not change,
and the saved model stays under 800 kB.

Clusters
~~~~~~~~

``python -m benchmarks.streams clusters``

The inertia of one pass of ``ODAClusterer`` over that of ``MiniBatchKMeans``, which is 3 to 5 times as
fast on shuffled rows and 3 to 17 times on sorted ones.

========  ====  ====  ====  =========  ====  ======
order     s1    s4    a3    unbalance  d31   birch1
========  ====  ====  ====  =========  ====  ======
shuffled  0.81  0.94  0.76  0.57       0.88  0.83
sorted    0.14  0.45  0.16  0.02       0.19  0.33
========  ====  ====  ====  =========  ====  ======

Regression
~~~~~~~~~~

``python -m benchmarks.greedy streams one_row long_stream``

With ``dictionary="relu"``. RMSE on standardised columns, and in brackets the seconds.

=======================================  =============  ==================  ===========
model                                    kin8nm         california_housing  protein
=======================================  =============  ==================  ===========
``OrthogonalGreedyRegressor``, one pass  0.0746 (0.33)  0.532 (1.5)         4.16 (2.6)
``OrthogonalGreedyRegressor``, ``fit``   0.0724 (1.4)   0.507 (1.9)         3.92 (4.6)
``MLPRegressor``, one pass               0.200 (0.02)   0.778 (0.04)        5.07 (0.09)
=======================================  =============  ==================  ===========

Against ``SGDRegressor``, a one-row ``predict`` is 4 times as fast, and ``partial_fit`` 1.7 to 2.1 times,
depending on the run. A long stream speeds up, from 23 µs a row over the first 250,000 rows to
3 µs after a million.
