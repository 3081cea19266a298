ONNX
----

``python -m benchmarks.export raw_tables mnist``

ONNX Runtime gives the same label as Python for every test sample of the raw tables and of MNIST. Its
numbers differ by at most 1.4e-6 of the largest output on the tables, and 8.1e-6 on MNIST's float32 pixels.
Each model is fitted with one seed.

``python -m benchmarks.export against_boosting``

One sample on one thread, as geometric means over 12 classification and 10 regression tables. Only their
numeric columns are used, since CatBoost cannot export categories. LightGBM is converted by onnxmltools.

========  ==================  ==============  =================  =============
model     classifier: µs      classifier: kB  regressor: µs      regressor: kB
========  ==================  ==============  =================  =============
greedy    49                  152             35                 253
ODA       41                  9               32                 21
CatBoost  88                  7,290           35                 4,760
LightGBM  22                  458             9                  224
========  ==================  ==============  =================  =============

LightGBM is 2 to 4 times as fast. Its graph is essentially one operator, and ours has many small ones.
