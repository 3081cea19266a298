Every class at every size
-------------------------

``python -m benchmarks.sweep small wide long searches``

Our time over the peer's, so below 1 is faster, from single runs on generated tables of rows x columns.
The tables have 2 to 200 classes, and are float32 or float64. The peers are the MLPs with early
stopping, ``KMeans(n_init=10)``, ``BisectingKMeans``, ``MiniBatchKMeans``, PyWavelets and Kymatio.
"Search" is a ``GridSearchCV`` over a pipeline, on 1,000 x 32.

=========================  =======  ===========  =======  ========  ===========  =======  ======
``fit``                    100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10  search
=========================  =======  ===========  =======  ========  ===========  =======  ======
OrthogonalGreedyRegressor  13       210          1.4      0.40      10           0.93     3.5
RelaxedGreedyRegressor     1.7      3.7          1.7      0.28      1.1          3.2      0.83
PureGreedyRegressor        1.7      3.2          1.1      0.26      22           2.2      1.2
ODARegressor               5.7      11           1.9      0.84      6.2          1.1      3.0
ODAClassifier              8.3      4.4          3.4      0.24      3.4          0.12     2.1
TreeODAClassifier          1.2      1.4          2.2      0.17      3.6          0.18     0.80
ODAClusterer               0.35     0.36         0.20     0.06      0.08         0.10     0.30
TreeODAClusterer           1.6      0.93         1.4      0.45      0.16         0.11     0.61
=========================  =======  ===========  =======  ========  ===========  =======  ======

=========================  =======  ===========  =======  ========  ===========  =======
``predict``                100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10
=========================  =======  ===========  =======  ========  ===========  =======
OrthogonalGreedyRegressor  0.33     1.2          0.22     0.35      1.0          0.43
RelaxedGreedyRegressor     0.26     0.19         0.87     0.36      1.2          1.4
PureGreedyRegressor        0.30     0.19         0.70     0.49      1.5          1.7
ODARegressor               0.85     1.0          0.23     2.2       3.9          0.69
ODAClassifier              0.70     0.65         1.1      0.17      1.5          1.3
TreeODAClassifier          0.66     1.5          3.0      0.14      3.2          1.4
ODAClusterer               0.23     0.48         0.27     0.56      1.9          2.4
TreeODAClusterer           0.04     0.11         0.05     0.22      0.48         0.14
=========================  =======  ===========  =======  ========  ===========  =======

=========================  =======  ===========  =======  ========  ===========  =======
``partial_fit``            100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10
=========================  =======  ===========  =======  ========  ===========  =======
OrthogonalGreedyRegressor  38       17           30       44        54           5.5
RelaxedGreedyRegressor     9.6      4.3          4.2      7.0       14           4.3
PureGreedyRegressor        9.4      4.2          4.5      6.8       14           5.0
ODARegressor               7.4      3.1          2.2      2.6       3.1          2.2
ODAClassifier              3.2      2.7          1.7      1.4       5.4          2.5
TreeODAClassifier          3.8      2.6          1.6      1.7       8.0          2.9
ODAClusterer               6.0      1.9          6.6      9.9       3.7          5.1
TreeODAClusterer           3.7      1.3          5.9      1.6       1.7          5.6
=========================  =======  ===========  =======  ========  ===========  =======

==================  =======  ===========  =======  ========  ===========  =======  ======
``transform``       100 x 2  100 x 1,000  10k x 2  10k x 30  10k x 1,000  1M x 10  search
==================  =======  ===========  =======  ========  ===========  =======  ======
ODAClusterer        0.19     0.28         0.65     0.37      0.75         1.5      0.30
TreeODAClusterer    0.18     0.20         0.83     1.0       0.73         0.49     0.61
WaveletPyramid      0.24     1.1          0.83     0.91      0.60         0.66     1.1
ScatteringFeatures           0.14                  0.06      0.15                  0.25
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
