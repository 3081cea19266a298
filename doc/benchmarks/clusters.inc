Clustering
----------

``python -m benchmarks.clusters synthetic_clusters real_clusters``

Seconds to fit, and in brackets the inertia over ours. The synthetic sets have ten seeds.

=============  ===  =====  =====================  =============  ====================  ============
set            K    ours   ``KMeans(n_init=10)``  bkmeans        ``KMeans(n_init=1)``  faiss
=============  ===  =====  =====================  =============  ====================  ============
s1             15   0.010  0.029 (1.000)          0.024 (1.000)  0.005 (1.000)         0.003 (2.08)
s4             15   0.010  0.039 (1.000)          0.034 (1.000)  0.005 (1.053)         0.004 (1.08)
a3             50   0.016  0.127 (1.045)          0.067 (1.000)  0.014 (1.121)         0.015 (1.65)
unbalance      8    0.008  0.020 (1.000)          0.021 (1.000)  0.004 (1.110)         0.001 (9.90)
d31            31   0.010  0.050 (1.022)          0.027 (1.000)  0.006 (1.115)         0.004 (1.57)
birch1         100  0.087  3.77 (1.040)           1.67 (1.000)   0.373 (1.084)         0.102 (1.25)
letter         100  0.054  1.13 (1.003)           0.653 (1.001)  0.111 (1.010)         0.036 (1.03)
MNIST, 20,000  100  0.637  29.8 (1.002)           16.6 (1.000)   2.71 (1.004)          1.19 (1.01)
=============  ===  =====  =====================  =============  ====================  ============

The geometric mean of the gain on the faster of the first two peers is 5.8. On the synthetic sets every
seed finds every true cluster.
faiss and a single k-means run are faster on small sets, and miss clusters.

The number of clusters
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.clusters labelled_sets mixtures number_of_clusters no_clusters``

27 labelled sets, standardised. The sweeps try up to 25 clusters, by k-means or by full and spherical
Gaussian mixtures, and run once.

===============================  ===================  =========  ==============
method                           adjusted Rand index  true K, %  time over ours
===============================  ===================  =========  ==============
``ODAClusterer()``               0.722                68         1
``TreeODAClusterer()``           0.722                68         2.4
``ODAClusterer().partial_fit``   0.713                65         5.7
the best silhouette              0.665                41         16
the best BIC                     0.686                37         49
===============================  ===================  =========  ==============

On 100 generated mixtures of unequal size, spread and length, in 1 to 1,000 columns, the index is 0.97
and 93 get their true K. So do the six synthetic sets above, raw and standardised, on ten seeds. Of 320
Gaussians and uniform boxes, 318 give one cluster.
