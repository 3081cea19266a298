Raw tables
----------

``python -m benchmarks.tables prototypes greedy streams``

Each model takes 13 or 12 tables straight from ``read_csv``. It is compared with itself after a median
imputer with indicators, a scaler and a one-hot encoder of up to 64 categories. The figures are
geometric means of raw over that pipeline, in log loss or RMSE, and in the time to learn and predict.
Times are from one run, less its first call. Streams come in batches of 1,024, and there the pipeline
has an advantage: its encoder knows all the rows in advance.

=========================  =========  =========  ============  ============
model                      fit: loss  fit: time  stream: loss  stream: time
=========================  =========  =========  ============  ============
ODAClassifier              0.98       0.94       0.98          0.91
TreeODAClassifier          1.00       0.91       0.99          0.92
ODARegressor               0.99       0.88       0.99          0.84
OrthogonalGreedyRegressor  1.00       0.88       1.00          0.92
RelaxedGreedyRegressor     0.99       0.73       1.00          0.82
=========================  =========  =========  ============  ============

``python -m benchmarks.tables wide_sparse --seeds 1``

One run on 100,000 generated documents of 50 words from 100,000, with memory tracing on.

======  ======================  ===========  ======  =============
topics  model                   accuracy, %  fit, s  allocated, MB
======  ======================  ===========  ======  =============
2       ``ODAClassifier``       93.3         35      132
..      the same, streamed      90.2         7.5     11
..      ``LogisticRegression``  92.7         2.4     35
10      ``ODAClassifier``       76.8         28      154
..      the same, streamed      76.5         8.8     25
..      ``LogisticRegression``  70.5         21      337
======  ======================  ===========  ======  =============

``LogisticRegression`` is the faster, and with two classes by 15 times.
