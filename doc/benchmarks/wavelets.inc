Wavelets and scattering
-----------------------

Scattering against Kymatio
~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.wavelets images signals one_row``

Rows a second on float32 noise, with ``scaling=None``, on two cores.
Kymatio 0.3 runs at its best batch size, found by doubling from 8; PyTorch 2.13 uses both cores.
A ratio compares median times of three runs, ours with ``n_jobs=-1`` against the faster back end.

========================  ==========  ==========  =======  =======  =====  =============
input                     ours        ours,       Kymatio  Kymatio  ratio  ratio, one
                          2 threads   1 thread    NumPy    PyTorch         row at a time
========================  ==========  ==========  =======  =======  =====  =============
28 x 28, J=2, L=8         35,900      23,600      1,700    2,150    17.6   6.5
32 x 32, J=3, L=8         22,000      13,100      613      960      22.9   11.3
128 x 128, J=3, L=8       1,380       866         90       107      14.7   2.1
512 samples, J=5, Q=4     105,000     62,500      4,560    5,740    17.9   5.2
8,192 samples, J=8, Q=12  1,850       963         76       134      13.9   3.2
========================  ==========  ==========  =======  =======  =====  =============

The pyramid against PyWavelets
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.wavelets pyramid --seeds 5``

Median seconds on float32 noise, against one batched ``pywt.wavedecn`` followed by flattening.

=================================  ============  ==============  ===============
input                              ``wavedecn``  ours, 1 thread  ours, 2 threads
=================================  ============  ==============  ===============
60,000 of 28 x 28, haar            0.372         0.089           0.086
10,000 of 28 x 28, db2             0.058         0.056           0.032
800 of 256 x 256, db4              0.947         0.522           0.270
6,000 of 8,192 samples, sym8       0.571         0.352           0.191
1,500 of 32 x 32 x 32, db2         1.08          0.587           0.365
=================================  ============  ==============  ===============

Haar aside, the arithmetic is PyWavelets' own. The gain on one thread comes from needing no large
temporary arrays, so it vanishes on small inputs. Haar gains nothing from a second thread.

Accuracy with all defaults
~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.wavelets time_series speech digits``

``make_pipeline(ScatteringFeatures(), ODAClassifier())`` on the official test rows, as the mean of
three seeds. BasicMotions has ``channels="last"``. The scattering defaults were chosen by
cross-validation on the training rows of these sets.

======================  =======  ==========  ===========  ====================
set                     columns  prototypes  accuracy, %  1-NN on raw rows, %
======================  =======  ==========  ===========  ====================
MNIST                   1,953    204         99.29        96.91
FSDD                    1,824    72          98.9         24.7
FordA                   469      199         97.8         66.5
GunPoint                120      2           88.7         91.3
ArrowHead               210      5           73.9         80.0
OSULeaf                 402      23          89.3         52.1
ECG5000                 120      39          94.3         92.5
BasicMotions            720      4           100.0        60.0
mean of the last six                         90.7         73.7
======================  =======  ==========  ===========  ====================

1-NN on the raw signals wins on GunPoint and ArrowHead, which have 50 and 36 training rows of smooth,
aligned curves. For such signals, use :doc:`SignalFeatures <signals>`.
