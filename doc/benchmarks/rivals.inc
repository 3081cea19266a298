Against CatBoost and LightGBM
-----------------------------

``python -m benchmarks.rivals regression classification threads``

All take raw data frames, on default settings and two threads. With more than two classes, CatBoost has
``one_hot_max_size=16``, without which it takes many minutes. The peers run once. Each figure is a
geometric mean of ratios to CatBoost's, so below 1 is better. The loss is the RMSE or the log loss.

==========================  =====  ==========  =====  ====  =======  =======  =====
model                       loss   worst loss  error  fit   predict  one row  size
==========================  =====  ==========  =====  ====  =======  =======  =====
*18 regression tables*
OrthogonalGreedyRegressor   0.953  1.04               0.40  1.8      1.5      0.097
ODARegressor                0.996  1.29               0.65  1.5      1.2      0.076
LightGBM                    1.086  1.33               0.05  3.2      1.9      0.24
*13 classification tables*
OrthogonalGreedyClassifier  0.840  1.01        0.89   0.11  1.1      1.5      0.046
ODAClassifier               0.985  1.76        1.04   0.18  0.76     1.3      0.031
LightGBM                    1.413  9.1         0.98   0.03  3.5      2.4      0.33
==========================  =====  ==========  =====  ====  =======  =======  =====

The defaults were tuned on validation rows of every other table. On the rest, the four losses of ours
are 0.986, 1.066, 0.739 and 0.950. On the 12 raw regression tables alone, the two regressors have
losses of 0.969 and 1.013, and take 0.26 and 0.51 of the time.

CatBoost mostly predicts faster, and fits some small numeric tables faster. LightGBM fits 3 to 13 times
as fast as we do. Prototypes lose most where a few thresholds decide, as on hypothyroid.

On protein, ``n_jobs=2`` makes the greedy regressor 1.7 times as fast, with the same model. It does not
speed up the fit of a flat prototype model, whose steps are too short to share.

``python -m benchmarks.tables against_linear``

On 24 of the 25 raw tables, the worst of five seeds of ``ODAClassifier`` or ``ODARegressor`` has at most
1.023 of the loss of a one-hot encoder with ``LogisticRegression`` or ``RidgeCV``. On hypothyroid it has
1.12. A class's mean predicted rate is within 7% of its rate in training.
