Greedy regression
-----------------

Tables
~~~~~~

``python -m benchmarks.greedy tables``

``OrthogonalGreedyRegressor()`` takes the raw table. The MLP is ``MLPRegressor(max_iter=2000,
tol=1e-6, n_iter_no_change=30)``, with 100 neurons, on standardised X and y. Boosting is
``HistGradientBoostingRegressor()``.

=====================  =====  ======  ========  =============  ======  ======  ===========
table                  atoms  RMSE    MLP RMSE  boosting RMSE  fit, s  MLP, s  boosting, s
=====================  =====  ======  ========  =============  ======  ======  ===========
airfoil                120    1.30    1.69      1.87           1.2     1.9     0.08
concrete               164    5.08    5.29      4.48           1.1     1.7     0.08
kin8nm                 248    0.0717  0.0786    0.129          1.5     5.1     0.12
power_plant            176    3.71    3.92      3.37           1.2     5.2     0.11
california_housing     97     0.511   0.543     0.468          1.6     10.4    0.19
protein                192    3.94    4.21      4.09           4.6     18.6    0.21
geometric mean; total         0.908   1         1.016          11.3    42.7    0.8
=====================  =====  ======  ========  =============  ======  ======  ===========

Boosting fits 14 times as fast, and wins on three of the six. The automatic size aims at the least
error, and often exceeds the MLP's; set ``n_atoms`` for a smaller network.

The paper's experiment
~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.greedy_paper experiment orders rules sines``

On eq. 57 of Siegel & Xu, with 5,000 points and 100 half-planes, the order is 0.702 as the mean of
five seeds. The paper has 0.717, and theory 0.75. A fit takes 0.55 s, which is 57 times as fast as
100 compiled searches that sort again for each point. With 50,000 points it takes 5.7 s and 64 MB.

The order of the paper's rule for ReLU\ :sup:`k`, from steps 11 to 100 on 20,000 points:

=  =========  ======  ==========  ====================  ====
k  predicted  smooth  with noise  predicted for a disc  disc
=  =========  ======  ==========  ====================  ====
0  0.75       0.69    0.69        0.25                  0.38
1  1.25       1.29    1.29        0.25                  0.34
2  1.75       2.08    2.14        0.25                  0.32
3  2.25       2.66    2.67        0.25                  0.31
=  =========  ======  ==========  ====================  ====

With noise, the error is the excess over the noise, as in Theorem 1. The disc is a rough target, as in
Corollary 1. The three rules, on 5,000 points:

===================  ============  ==========  ============  ==========
rule                 order, k = 0  last error  order, k = 1  last error
===================  ============  ==========  ============  ==========
orthogonal           0.72          0.029       1.27          0.0050
relaxed              0.37          0.095       0.36          0.089
pure                 0.47          0.086       0.39          0.078
pure, shrinkage 0.5  0.32          0.140       0.38          0.115
===================  ============  ==========  ============  ==========

The L2 error on fresh points, with 128 atoms fitted to a product of sines at 32,768 Sobol points. The
last column is from Xu & Xu's run logs for their randomised algorithm.

====  ========  ============  =======
d, k  defaults  paper's rule  Xu & Xu
====  ========  ============  =======
3, 1  0.00158   0.0063        0.00936
4, 1  0.00240   0.0164        0.0222
4, 4  0.00052   0.0070        0.0153
====  ========  ============  =======

Matching pursuit and large tables
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.greedy matching_pursuit million_rows``

With 100 atoms, the coefficients are those of ``OrthogonalMatchingPursuit`` to about 1e-14. The fit is
2.15 times as fast at 2,000 x 10,000, and level with it at 20,000 x 1,000.

A million rows by 10 columns (80 MB) fit in 9.9 s with defaults, and allocate 162 MB. The paper's rule
allocates 219 MB for 32 atoms. These are single runs.
