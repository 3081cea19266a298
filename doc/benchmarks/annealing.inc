Annealed prototypes
-------------------

Classification
~~~~~~~~~~~~~~

``python -m benchmarks.annealing defaults_on_tables defaults_on_mnist svc_on_mnist``

Tables are standardised, and MNIST is pixels. kNN is the more accurate of 1-NN and 5-NN. SVC is the more
accurate of C = 1 and C = 10, calibrated by libsvm; on MNIST it is one separate run with C = 10, which takes
minutes.

========  ==============  ===========  ========  =========  ======  ===========
set       model           accuracy, %  log loss  saved, kB  fit, s  predict, ms
========  ==============  ===========  ========  =========  ======  ===========
letter    758 prototypes  97.4         0.089     206        5.4     12
..        kNN             95.2                   1,150      0.003   148
..        SVC             97.0         0.115     2,160      16      1,980
satimage  299 prototypes  91.3         0.248     154        2.9     2.5
..        kNN             90.5                   675        0.002   23
..        SVC             90.4         0.249     408        0.94    145
shuttle   170 prototypes  99.97        0.0019    35         4.4     12
..        kNN             99.91                  5,760      0.05    443
..        SVC             99.86        0.0061    65         17      324
pima      11 prototypes   79.3         0.440     8          0.82    0.25
..        kNN             75.5                   71         0.002   3.9
..        SVC             81.8         0.436     30         0.06    5.1
MNIST     510 prototypes  98.0         0.065     3,480      19      90
..        kNN             96.9                   189,000    0.02    14,600
..        SVC             98.4                   74,300
========  ==============  ===========  ========  =========  ======  ===========

SVC is more accurate on MNIST, and on pima's 192 test rows. On 3 x 5 folds of all of pima, we score 76.5%
and SVC 76.1%. SVC also fits the two small tables faster.

``python -m benchmarks.annealing budgets units authors_package``

With a fixed size, letter scores 97.4% with 800 prototypes, satimage 91.2% with 240, shuttle 99.97% with
100 and MNIST 98.1% with 500. Raw tables, also with one column times 1,000, score at most 0.12 points below
standardised ones. With 60 prototypes on satimage, we score 90.6% in 1.1 s, and the package of Mavridis &
Baras 83.0% in 31 s.

Regression
~~~~~~~~~~

``python -m benchmarks.annealing regression``

==================  ==========  ======  ============================  ======
table               prototypes  RMSE    ``KNeighborsRegressor`` RMSE  fit, s
==================  ==========  ======  ============================  ======
airfoil             112         1.27    3.27                          0.69
concrete            58          5.31    9.26                          0.55
kin8nm              470         0.0672  0.120                         1.6
power_plant         508         3.35    3.80                          1.7
california_housing  559         0.504   0.643                         3.4
protein             1,111       3.55    3.86                          6.0
geometric mean                  0.656   1
==================  ==========  ======  ============================  ======

Novelty detection
~~~~~~~~~~~~~~~~~

``python -m benchmarks.trees novelty``

One digit is left out of MNIST's training rows. ``score_samples`` must then find it among the 10,000 test
rows, on default scattering features. Each pair is ``ODAClassifier`` and then
``LocalOutlierFactor(novelty=True)``, from one run.

========  ===============  ==========  ====================
left out  AUC              fit, s      ``score_samples``, s
========  ===============  ==========  ====================
3         0.962 and 0.910  18 and 149  0.078 and 27
5         0.947 and 0.959  16 and 146  0.070 and 29
9         0.968 and 0.929  23 and 175  0.086 and 34
mean      0.959 and 0.933
========  ===============  ==========  ====================

``LocalOutlierFactor`` is better at finding the digit 5.
