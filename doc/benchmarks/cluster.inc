One fit over a Dask cluster
---------------------------

``python -m benchmarks.cluster large --models OrthogonalGreedyRegressor ODAClusterer``

15 million generated samples of 20 features (2.4 GB) are read from disk by two single-threaded workers,
each limited to 1.5 GB. These are single runs.

=====================================  =============================  =====================
figure                                 ``OrthogonalGreedyRegressor``  ``ODAClusterer(100)``
=====================================  =============================  =====================
``fit``, s                             343                            70
of which passes with the model, s      249, in 3                      53, in 7
a pass: two workers' speed over one's  2.0                            1.7
peak memory of the client, GB          1.02                           0.64
peak memory of a worker, GB            0.39                           0.39
sent to each worker in a pass, kB      764                            14
returned by each block in a pass, kB   1                              17
=====================================  =============================  =====================

At 100 workers, which we have not run, the client would be the limit. Its search and its steps do not
shrink with more workers: they are most of the other 94 s of the regressor's fit, while the passes would
fall to about 6 s. The network would carry 76 MB a pass. There must also be at least one block a worker.

``python -m benchmarks.cluster against_memory``

The test loss after a million samples, which also fit in memory. "Subset" is a fit on 350,000 of them.

==============================  ========  ======  =========  ======
model                           loss      Dask    in memory  subset
==============================  ========  ======  =========  ======
``OrthogonalGreedyRegressor``   RMSE      1.0242  1.0293     1.0295
``OrthogonalGreedyClassifier``  log loss  0.3356  0.3371     0.3381
``ODARegressor``                RMSE      1.1205  1.1241     1.1263
``ODAClassifier``               log loss  0.3370  0.3353     0.3382
``ODAClusterer(100)``           inertia   14.152  14.143     14.156
==============================  ========  ======  =========  ======

The gains are small here because the noise alone gives an RMSE of 1. Data that fits in memory is faster to
fit there: on shared cores, Dask took roughly 2 to 3 times as long, and 6 to 9 times for ``ODARegressor``.
That model's steps in the client each score the whole subset against every prototype.
