Signals
-------

``python -m benchmarks.signals minirocket hydra hydra_on_small_sets``

``make_pipeline(SignalFeatures(), ODAClassifier())`` against aeon 1.7's classifiers, all on one thread,
on 23 sets of the UCR archive. The features were designed on training rows of every other set. The peers
run once, as do ours on the two largest sets. Mean accuracy in %:

=========================================  ===========  ==========  =====
model                                      design half  other half  all
=========================================  ===========  ==========  =====
ours                                       85.9         90.4        88.0
our features with ``RidgeClassifierCV``    86.2         90.3        88.2
``MiniRocketClassifier``                   83.2         88.8        85.9
``MultiRocketHydraClassifier``             83.8         89.9        86.7
=========================================  ===========  ==========  =====

As geometric means, our fit and prediction are 1.3 times as fast as MiniRocket's (1.5 and 1.1 by half),
and 21 times as fast as MultiRocket-Hydra's on the ten smallest sets. Most of our time is the
classifier's: it checks the columns, calibrates, and tries prototypes where a line explains little. If
you need no probabilities, ``RidgeClassifierCV`` is the faster last step. The peers are more accurate
on DistalPhalanxOutlineCorrect and Fungi, and each on a few more sets.

``python -m benchmarks.signals speech_and_sensors long_recordings``

==============  =======  =============  ================
set             ours, %  MiniRocket, %  its time to ours
==============  =======  =============  ================
FordA           98.3     94.8           1.2
FSDD            100      97.1           1.5
JapaneseVowels  99.5     98.4           0.27
BasicMotions    100      100            0.78
==============  =======  =============  ================

One recording of ten million samples takes ``SignalFeatures`` 10 s to learn from and 11 s to transform,
in 250 MB. ``ScatteringFeatures`` takes 10 s and 8 s, in 280 MB.
