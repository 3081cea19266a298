Every class at every size
-------------------------

``python -m benchmarks.sweep small wide frames searches``

Our time over the peer's, so below 1 is faster, from single runs on generated tables of samples x features.
The tables have 2 to 200 classes, and are float32 or float64. The peers are the MLPs with early
stopping, ``KMeans(n_init=10)``, ``BisectingKMeans``, ``MiniBatchKMeans``, PyWavelets, Kymatio and
MiniRocket. "Frame" is a raw DataFrame of 10,000 x 20 with text and missing values, for which the peers get
an imputer, a scaler and an encoder. "Search" is a ``GridSearchCV`` over a pipeline, on 1,000 x 32.

==========================  =======  ===========  =======  ========  ===========  =====  ======
``fit``                     100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  frame  search
==========================  =======  ===========  =======  ========  ===========  =====  ======
OrthogonalGreedyRegressor   1.4      1.7          0.63     0.72      6.9          1.4    8.5
RelaxedGreedyRegressor      3.6      3.3          2.3      0.61      3.2          0.33   0.90
PureGreedyRegressor         3.7      3.6          4.0      0.87      8.1          0.62   1.4
ODARegressor                7.5      7.3          1.5      1.1       9.8          5.4    3.8
OrthogonalGreedyClassifier  2.7      2.1          1.2      2.2       6.8          2.0    4.3
ODAClassifier               10       5.7          8.0      0.82      3.2          4.0    5.1
TreeODAClassifier           11       5.4          3.6      0.19      1.4          2.3    1.7
ODAClusterer                1.1      1.2          0.47     0.17      0.18         0.07   0.40
TreeODAClusterer            1.7      1.6          2.0      0.46      0.17         0.21   0.68
==========================  =======  ===========  =======  ========  ===========  =====  ======

==========================  =======  ===========  =======  ========  ===========  =====
``predict``                 100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  frame
==========================  =======  ===========  =======  ========  ===========  =====
OrthogonalGreedyRegressor   0.70     0.39         3.0      4.7       5.4          1.4
RelaxedGreedyRegressor      0.49     0.19         1.7      0.34      1.1          0.61
PureGreedyRegressor         0.56     0.18         1.5      0.59      1.9          0.60
ODARegressor                0.93     0.45         6.9      1.6       12           1.0
OrthogonalGreedyClassifier  0.58     0.63         3.9      2.8       2.8          3.1
ODAClassifier               0.67     0.46         0.75     0.51      2.1          1.3
TreeODAClassifier           0.64     0.41         4.7      0.39      3.7          5.9
ODAClusterer                0.31     0.57         0.87     1.0       2.8          0.76
TreeODAClusterer            0.04     0.11         0.10     0.20      0.32         0.49
==========================  =======  ===========  =======  ========  ===========  =====

==========================  =======  ===========  =======  ========  ===========
``partial_fit``             100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000
==========================  =======  ===========  =======  ========  ===========
OrthogonalGreedyRegressor   57       30           50       215       373
RelaxedGreedyRegressor      15       3.3          3.4      9.2       9.8
PureGreedyRegressor         15       3.8          2.5      14        9.7
ODARegressor                54       30           7.2      6.5       12
OrthogonalGreedyClassifier  38       24           34       249       313
ODAClassifier               8.8      10           3.9      2.3       6.0
TreeODAClassifier           41       27           18       9.8       13
ODAClusterer                14       26           19       4.5       6.0
TreeODAClusterer            12       8.0          10       3.4       4.3
==========================  =======  ===========  =======  ========  ===========

==================  =======  ===========  =======  ========  ===========  =====  ======
``transform``       100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  frame  search
==================  =======  ===========  =======  ========  ===========  =====  ======
ODAClusterer        0.23     0.10         0.99     0.92      0.88         0.79   0.40
TreeODAClusterer    0.37     0.62         0.69     1.8       0.67         0.99   0.68
WaveletPyramid      2.5      1.1          0.55     0.80      0.83                1.1
ScatteringFeatures           0.23                  0.05      0.13                0.10
SignalFeatures               0.77                  0.37      1.1                 0.58
==================  =======  ===========  =======  ========  ===========  =====  ======

These ratios are not at equal quality, which the command prints too. The three worst are all the
``partial_fit`` of the two orthogonal greedy models: 373 and 313 at 10,000 x 1,000, and 249 at 10,000 x 30.
Up to 4,096 samples each of their updates is a whole ``fit``, where the MLP takes a few gradient steps. At
10,000 x 30 the regressor spends 13.5 s on those samples, and then 0.15 s on each batch of 1,024. After one
pass at 10,000 x 1,000, its R² is 0.95 and the MLP's 0.15; the accuracies there are 69% and 16%.

Also slow:

- Fits on 100 samples, which spend their time on the folds that choose a size. Set the size to shorten them.
- ``SignalFeatures.fit``, which takes up to 29 times as long as MiniRocket's.
- ``WaveletPyramid.fit`` takes 1 to 4 ms, where PyWavelets has nothing to fit.

``python -m benchmarks.sweep long``

On a million samples of 10 features, the four regressors take 1.1 to 4.5 times the MLP's time to fit, 2.5 to
9.5 times to predict, and 3.9 to 33 times to stream. All have an R² of about 0.98.

``python -m benchmarks.sweep first_calls``

``import skgreedy`` adds 0.16 s to the scikit-learn modules that it uses. A first small fit takes at most
7.4 s with an empty compile cache, and 1.5 s in a new process after that.
