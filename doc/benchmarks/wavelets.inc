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
28 x 28, J=2, L=8         36,900      26,400      1,910    2,290    16.2   6.7
32 x 32, J=3, L=8         20,500      14,000      690      1,150    16.8   11.4
128 x 128, J=3, L=8       1,170       992         105      120      9.2    2.2
512 samples, J=5, Q=4     98,600      68,400      5,040    8,870    11.0   5.4
8,192 samples, J=8, Q=12  1,790       1,060       80       156      11.2   3.3
========================  ==========  ==========  =======  =======  =====  =============

The pyramid against PyWavelets
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.wavelets pyramid --seeds 5``

Median seconds on float32 noise, against one batched ``pywt.wavedecn`` followed by flattening.

=================================  ============  ==============  ===============
input                              ``wavedecn``  ours, 1 thread  ours, 2 threads
=================================  ============  ==============  ===============
60,000 of 28 x 28, haar            0.334         0.083           0.102
10,000 of 28 x 28, db2             0.056         0.054           0.036
800 of 256 x 256, db4              1.02          0.469           0.289
6,000 of 8,192 samples, sym8       0.599         0.349           0.214
1,500 of 32 x 32 x 32, db2         1.02          0.551           0.403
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
MNIST                   1,953    204         99.33        96.91
FSDD                    1,824    186         98.1         24.7
FordA                   469      260         98.1         66.5
GunPoint                120      2           95.8         91.3
ArrowHead               210      3           60.8         80.0
OSULeaf                 402      24          86.8         52.1
ECG5000                 120      37          94.2         92.5
BasicMotions            720      4           100.0        60.0
mean of the last six                         89.3         73.7
======================  =======  ==========  ===========  ====================

1-NN on the raw signals wins on ArrowHead, which has 36 training rows of smooth, aligned outlines.
