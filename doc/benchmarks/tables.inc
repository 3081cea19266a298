Raw tables
----------

``python -m benchmarks.tables prototypes greedy streams``

Each model takes 13 or 12 tables straight from ``read_csv``. It is compared with itself after a median
imputer with indicators, a scaler and a one-hot encoder of up to 64 categories. The figures are
geometric means of raw over that pipeline, in log loss or RMSE, and in the time to learn and predict.
Times are from one run, less its first call, but the pure rule's are medians of three.
Streams come in batches of 1,024, and there the pipeline has an advantage: its encoder knows
all the rows in advance.

=========================  =========  =========  ============  ============
model                      fit: loss  fit: time  stream: loss  stream: time
=========================  =========  =========  ============  ============
ODAClassifier              0.98       0.94       0.98          0.91
TreeODAClassifier          1.00       0.91       0.99          0.92
ODARegressor               0.99       0.88       0.99          0.84
RelaxedGreedyRegressor     0.99       0.73       1.00          0.82
PureGreedyRegressor        1.03       0.91       0.99          0.88
=========================  =========  =========  ============  ============

The pure rule's ``fit`` loses on texas_housing, by a factor of 1.34. On the other tables it is within
about 2%.

``python -m benchmarks.tables containers``

The five prototype estimators and ``PureGreedyRegressor`` give equal predictions from pandas, polars
and Arrow on every table that suits them, after ``fit`` and after a stream of its first 2,100 rows.
Add ``--models CLASS ...`` to any command of this section to run only those models.

``python -m benchmarks.tables codes``

One column of 4,096 rows of satimage or power_plant holds -9999, 999 or 9.97e36 in a share of the
rows. Each figure is the score on clean test rows under the worst of those codes, less the score with
NaN in its place, in points of accuracy or hundredths of R².

===================  =========  =======  ========  ============  ==========  ===========
model                fit: 0.1%  fit: 2%  fit: 30%  stream: 0.1%  stream: 2%  stream: 30%
===================  =========  =======  ========  ============  ==========  ===========
ODAClassifier        0.0        -0.3     -0.4      -0.3          0.0         0.0
TreeODAClassifier    0.0        0.0      -0.3      +0.2          0.0         -0.2
ODARegressor         0.0        +0.2     0.0       -0.1          0.0         0.0
PureGreedyRegressor  +5.2       +0.1     -0.3      -0.5          -0.2        +0.1
===================  =========  =======  ========  ============  ==========  ===========

``python -m benchmarks.tables wide_sparse``

100,000 generated documents of 50 words from 100,000. Times and memory are from one run, with memory
tracing on.

======  ======================  ===========  ======  =============
topics  model                   accuracy, %  fit, s  allocated, MB
======  ======================  ===========  ======  =============
2       ``ODAClassifier``       93.2         35      132
..      the same, streamed      90.1         7.5     11
..      ``LogisticRegression``  92.5         2.4     35
10      ``ODAClassifier``       77.1         28      154
..      the same, streamed      76.7         8.8     25
..      ``LogisticRegression``  70.3         21      337
======  ======================  ===========  ======  =============

``LogisticRegression`` is the faster, and with two classes by 15 times. With ten, it stops at its
default limit of 100 iterations.

With 50 topics, ``ODAClusterer(50)`` has 0.9995 of the inertia of ``KMeans(50, n_init=10)``, and takes
10 s of CPU time against 619 s (one run, on one thread, without tracing).
