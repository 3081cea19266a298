Annealed prototypes
-------------------

Classification
~~~~~~~~~~~~~~

``python -m benchmarks.annealing defaults_on_tables defaults_on_mnist svc_on_mnist``

Tables are standardised, and MNIST is pixels. kNN is the more accurate of 1-NN and 5-NN. SVC is the more
accurate of C = 1 and C = 10, calibrated by libsvm; on MNIST it is one run with C = 10.

========  ==============  ===========  ========  =========  ======  ===========
set       model           accuracy, %  log loss  saved, kB  fit, s  predict, ms
========  ==============  ===========  ========  =========  ======  ===========
letter    758 prototypes  97.3         0.094     133        0.72    2.5
..        kNN             95.2                   1,150      0.002   66
..        SVC             97.0         0.115     2,160      5.6     965
satimage  199 prototypes  91.5         0.246     75         0.64    0.5
..        kNN             90.5                   675        0.001   12
..        SVC             90.4         0.249     408        0.38    89
shuttle   202 prototypes  99.93        0.0059    26         1.1     3.5
..        kNN             99.91                  5,760      0.03    267
..        SVC             99.86        0.0061    65         3.8     145
pima      28 prototypes   78.6         0.433     6          0.27    0.1
..        kNN             75.5                   71         0.001   1.8
..        SVC             81.8         0.436     30         0.02    1.5
MNIST     510 prototypes  98.1         0.064     1,860      6.8     32
..        kNN             96.9                   189,000    0.01    5,760
..        SVC             98.4                   74,300     112     28,700
========  ==============  ===========  ========  =========  ======  ===========

SVC wins on MNIST, and on pima's 192 test rows. On 3 x 5 folds of all of pima, we score 76.3% and SVC
76.1%.

``python -m benchmarks.annealing budgets units authors_package``

With a fixed size, letter scores 97.4% with 800 prototypes, satimage 91.6% with 240 and shuttle 99.93%
with 100. Raw tables, also with one column times 1,000, score within 0.04
points of standardised ones. With 60 prototypes on satimage, we score 90.2% in 0.25 s, and the package of
Mavridis & Baras 83.0% in 28 s.

Regression
~~~~~~~~~~

``python -m benchmarks.annealing regression``

==================  ==========  ======  ============================  ======
table               prototypes  RMSE    ``KNeighborsRegressor`` RMSE  fit, s
==================  ==========  ======  ============================  ======
airfoil             112         1.51    3.27                          0.27
concrete            58          6.08    9.26                          0.22
kin8nm              117         0.0681  0.120                         0.54
power_plant         508         3.57    3.80                          0.50
california_housing  186         0.514   0.643                         1.3
protein             1,111       3.62    3.86                          2.4
geometric mean                  0.704   1
==================  ==========  ======  ============================  ======
