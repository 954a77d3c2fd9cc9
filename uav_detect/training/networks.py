"""PyTorch building blocks and ONNX export, shared by every network."""

import io
import warnings
from collections.abc import Sequence

import numpy as np

from uav_detect.errors import UavDetectError
from uav_detect.ml.onnx_network import OnnxNetwork

try:
    import torch
    from torch import nn
except ImportError:
    raise UavDetectError("training a network needs PyTorch: pip install '.[train]'") from None

_ONNX_OPSET = 13  # ONNX Runtime 1.12, the last for NumPy 1.21, refuses 18 and later


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build_conv_stack(input_channels: int, layers: Sequence[tuple[int, int, int]]) -> nn.Sequential:
    """Return convolution, batch norm and ReLU for each (kernel size, stride, output channels)."""
    modules: list[nn.Module] = []
    for kernel_size, stride, channels in layers:
        padding = (kernel_size - stride + 1) // 2
        convolution = nn.Conv2d(input_channels, channels, kernel_size, stride, padding, bias=False)
        modules += convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)
        input_channels = channels
    return nn.Sequential(*modules)


def export_network(
    network: nn.Module, *example_inputs: torch.Tensor, variable_axes: Sequence[str] = ("batch",)
) -> OnnxNetwork:
    """Move `network` to the CPU and return it as a graph. `variable_axes` names the first axes."""
    names = [f"input_{index}" for index in range(len(example_inputs))]
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter cannot write an opset this old.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network.cpu().eval(),
            tuple(example.cpu() for example in example_inputs),
            buffer,
            input_names=names,
            dynamic_axes={name: dict(enumerate(variable_axes)) for name in names},
            opset_version=_ONNX_OPSET,
            dynamo=False,
        )
    return OnnxNetwork(np.frombuffer(buffer.getvalue(), np.uint8))
