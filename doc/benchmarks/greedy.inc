Greedy networks
---------------

Simulators, quantiles and outliers
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.rivals simulators large_simulator quantiles huber``

The error on fresh points, as a share of the function's standard deviation, after noiseless Sobol
points. The Gaussian process is scikit-learn's, with a length scale a column and two restarts.

==========  ===========  =================  ===========  =================
function    ours, 128    process, 128       ours, 512    process, 512
==========  ===========  =================  ===========  =================
borehole    0.0028       0.0031             0.00098      0.00061
Ishigami    0.21         0.92               0.0019       0.89
Friedman 1  0.0038       0.0011             0.000066     0.00012
piston      0.037        0.036              0.0081       0.0080
==========  ===========  =================  ===========  =================

The process wins clearly on Friedman 1 with 128 points. On Ishigami its optimiser fails.
On piston with 2,048 points (one run), we fit in 5.0 s with an error of 0.0031. The process takes 59 s,
and its optimiser fails there too.

On the 12 raw regression tables, the 5% and 95% quantiles cover 90.4% of the test rows (89.0% to 91.5%
by table), with 0.78 of the pinball loss of ``HistGradientBoostingRegressor`` (0.99 at worst). Under
Huber's loss, 2% of absurd targets cost 0.004 of R² on average: 0.028 on white_wine, and at most 0.007
on the others.

The paper's experiment
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.greedy_paper experiment orders rules sines``

On eq. 57 of Siegel & Xu, with 5,000 points and 100 half-planes, the order is 0.702 as the mean of
five seeds. The paper has 0.717, and theory 0.75. A fit takes 0.53 s, which is 56 times as fast as
100 compiled searches that sort again for each point. With 50,000 points it takes 5.7 s and 62 MB.

The order of the paper's rule for ReLU\ :sup:`k`, from steps 11 to 100 on 20,000 points:

=  =========  ======  ==========  ====================  ====
k  predicted  smooth  with noise  predicted for a disc  disc
=  =========  ======  ==========  ====================  ====
0  0.75       0.69    0.69        0.25                  0.38
1  1.25       1.27    1.28        0.25                  0.34
2  1.75       2.01    2.12        0.25                  0.32
3  2.25       2.66    2.63        0.25                  0.32
=  =========  ======  ==========  ====================  ====

With noise, the error is the excess over the noise, as in Theorem 1. The disc is a rough target, as in
Corollary 1. The three rules, on 5,000 points:

===================  ============  ==========  ============  ==========
rule                 order, k = 0  last error  order, k = 1  last error
===================  ============  ==========  ============  ==========
orthogonal           0.72          0.029       1.31          0.0050
relaxed              0.37          0.095       0.37          0.088
pure                 0.47          0.086       0.40          0.077
pure, shrinkage 0.5  0.32          0.140       0.37          0.117
===================  ============  ==========  ============  ==========

The L2 error on fresh points, with 128 atoms fitted to a product of sines at 32,768 Sobol points. The
last column is from Xu & Xu's run logs for their randomised algorithm.

====  ========  ============  =======
d, k  defaults  paper's rule  Xu & Xu
====  ========  ============  =======
3, 1  0.00133   0.0066        0.00936
4, 1  0.00244   0.0161        0.0222
4, 4  0.00052   0.0069        0.0153
====  ========  ============  =======

Matching pursuit
~~~~~~~~~~~~~~~~

``python -m benchmarks.greedy matching_pursuit``

With 100 atoms, the coefficients are those of ``OrthogonalMatchingPursuit`` to about 1e-14. The fit is
2.15 times as fast at 2,000 x 10,000, and level with it at 20,000 x 1,000.
