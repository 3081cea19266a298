"""Export to ONNX. Importing this package registers its converters with skl2onnx."""

from skgreedy.export._inputs import onnx_inputs
from skgreedy.export._model import to_onnx

__all__ = ["onnx_inputs", "to_onnx"]
