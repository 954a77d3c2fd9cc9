"""Inference on an ONNX graph that a model file stores as a byte array."""

import numpy as np
import onnxruntime


class OnnxNetwork:
    """Runs on the calling thread only, so that each camera costs one core at most."""

    def __init__(self, graph: np.ndarray) -> None:
        """`graph` is the serialised model, as uint8. Raises ValueError if it is invalid."""
        self.graph = graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # the batch size changes on every call
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                graph.tobytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's exceptions share no other base class
            raise ValueError("the ONNX graph is invalid") from error
        self._input_names = [node.name for node in self._session.get_inputs()]
        self.input_shapes = [tuple(node.shape[1:]) for node in self._session.get_inputs()]
        """Of each input, without the batch axis."""

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return type(self), (self.graph,)

    def run_batch(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return the graph's outputs for a non-empty batch of each input."""
        return list(self._session.run(None, dict(zip(self._input_names, inputs, strict=True))))
