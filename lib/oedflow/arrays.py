"""Names for the array types in signatures, and the precision of their floats."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
PRECISION = float(np.finfo(float).eps)
