Every class at every size
-------------------------

``python -m benchmarks.sweep small wide long searches``

Our time over the peer's, so below 1 is faster, from single runs on generated tables of rows x columns.
The tables have 2 to 200 classes, and are float32 or float64. The peers are the MLPs with early
stopping, ``KMeans(n_init=10)``, ``BisectingKMeans``, ``MiniBatchKMeans``, PyWavelets and Kymatio.
"Search" is a ``GridSearchCV`` over a pipeline, on 1,000 x 32. The figures of
``OrthogonalGreedyRegressor`` are for ``dictionary="relu"``.

=========================  =======  ===========  =======  ========  ===========  =======  ======
``fit``                    100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10  search
=========================  =======  ===========  =======  ========  ===========  =======  ======
OrthogonalGreedyRegressor  14       216          1.4      0.38      10           1.0      3.5
RelaxedGreedyRegressor     1.8      3.8          1.6      0.23      1.4          4.2      0.83
PureGreedyRegressor        1.7      3.2          1.0      0.23      25           2.5      1.2
ODARegressor               5.6      11           1.8      0.63      8.5          1.3      3.0
ODAClassifier              8.1      4.9          3.2      0.27      3.2          0.11     2.1
TreeODAClassifier          1.2      1.6          2.1      0.18      2.9          0.14     0.80
ODAClusterer               0.42     0.34         0.22     0.05      0.07         0.11     0.30
TreeODAClusterer           1.6      0.90         1.4      0.44      0.16         0.13     0.61
=========================  =======  ===========  =======  ========  ===========  =======  ======

=========================  =======  ===========  =======  ========  ===========  =======
``predict``                100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10
=========================  =======  ===========  =======  ========  ===========  =======
OrthogonalGreedyRegressor  0.32     1.1          0.28     0.32      1.0          0.53
RelaxedGreedyRegressor     0.28     0.17         1.2      0.31      1.1          1.7
PureGreedyRegressor        0.35     0.17         0.92     0.33      1.7          1.8
ODARegressor               0.82     0.54         0.46     1.3       4.8          1.0
ODAClassifier              0.78     0.58         1.2      0.11      1.7          1.3
TreeODAClassifier          0.77     0.66         4.7      0.08      3.8          1.1
ODAClusterer               0.24     0.42         0.33     0.85      2.4          1.8
TreeODAClusterer           0.04     0.15         0.05     0.22      0.57         0.09
=========================  =======  ===========  =======  ========  ===========  =======

=========================  =======  ===========  =======  ========  ===========  =======
``partial_fit``            100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10
=========================  =======  ===========  =======  ========  ===========  =======
OrthogonalGreedyRegressor  31       21           31       43        59           6.2
RelaxedGreedyRegressor     9.1      4.6          4.2      8.0       13           0.53
PureGreedyRegressor        8.1      4.6          3.5      6.0       14           0.50
ODARegressor               6.3      3.7          3.5      2.1       4.1          2.4
ODAClassifier              2.9      2.6          1.7      1.4       3.8          2.4
TreeODAClassifier          3.2      2.6          2.1      1.7       6.1          2.3
ODAClusterer               8.3      7.0          7.2      17        3.6          5.8
TreeODAClusterer           3.7      1.3          6.6      1.4       1.8          5.4
=========================  =======  ===========  =======  ========  ===========  =======

==================  =======  ===========  =======  ========  ===========  =======  ======
``transform``       100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10  search
==================  =======  ===========  =======  ========  ===========  =======  ======
ODAClusterer        0.24     0.28         0.71     0.50      0.61         1.3      0.30
TreeODAClusterer    0.18     0.23         0.85     0.86      0.67         0.35     0.61
WaveletPyramid      1.0      1.1          0.78     1.0       0.33         0.82     1.1
ScatteringFeatures           0.22                  0.10      0.17                  0.25
==================  =======  ===========  =======  ========  ===========  =======  ======

These ratios are not at equal quality, which the command prints too. Where we are slowest, the MLP has
stopped without learning much: at 100 x 1,000 its R² is -1.6 and the orthogonal rule's 0.69, and at
10,000 x 1,000 they are 0.46 and 0.97. What remains slow:

- Fits on 100 rows, which spend their time on folds that choose a size. Set the size to shorten them.
- ``partial_fit``, above all for the orthogonal rule, which refines a whole network at each update.
- The pure and relaxed rules on large tables, where they take up to 1,024 steps.
- Prediction on a million rows of few columns. There the classifiers have 2,000 prototypes, and
  ``predict_proba`` takes six times as long as the MLP's.

``python -m benchmarks.sweep ten_times_the_rows first_calls parallel_search``

- At a fixed model size, going from 40,000 to 400,000 rows costs 1.4 to 9.0 times the time, and 4.4 to
  9.3 times the memory.
- ``import skgreedy`` adds 0.10 s to the scikit-learn modules that it uses. A first small fit takes at
  most 3.3 s with an empty compile cache, and 0.9 s in a new process after that.
- With one BLAS thread, a search of 51 s is 1.87 times as fast with ``n_jobs=2``.
