"""Runs a ResNet of timm or torchvision on ONNX Runtime. The hub has its weights, but no graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rig.errors import FatalError

SIDE_PX = 224
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's
_NORM = ("weight", "bias", "running_mean", "running_var")


class _Graph:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self._weights = weights
        self.nodes: list[NodeProto] = []
        self.used: dict[str, NDArray[Any]] = {}

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"output{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolution(self, source: str, name: str, norm: str, stride: int = 1) -> str:
        kernel, *statistics = names = [f"{name}.weight", *(f"{norm}.{part}" for part in _NORM)]
        self.used |= {key: self._weights[key].astype(np.float32) for key in names}
        pads = [self.used[kernel].shape[-1] // 2] * 4
        convolved = self.add("Conv", source, kernel, strides=[stride] * 2, pads=pads)
        return self.add("BatchNormalization", convolved, *statistics)

    def block(self, source: str, name: str, stride: int) -> str:
        is_bottleneck = f"{name}.conv3.weight" in self._weights
        branch = source
        for number, step in enumerate((1, stride, 1) if is_bottleneck else (stride, 1), 1):
            branch = self.add("Relu", branch) if number > 1 else branch
            branch = self.convolution(branch, f"{name}.conv{number}", f"{name}.bn{number}", step)
        if f"{name}.downsample.0.weight" in self._weights:
            source = self.convolution(
                source, f"{name}.downsample.0", f"{name}.downsample.1", stride
            )
        return self.add("Relu", self.add("Add", branch, source))

    def stages(self, image: str) -> list[str]:
        stem = self.add("Relu", self.convolution(image, "conv1", "bn1", 2))
        output = self.add("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        outputs = []
        for stage in range(1, 5):
            output, number = self.block(output, f"layer{stage}.0", min(stage, 2)), 1
            while f"layer{stage}.{number}.conv1.weight" in self._weights:
                output, number = self.block(output, f"layer{stage}.{number}", 1), number + 1
            outputs.append(output)
        return outputs


def _serialized(weights: Mapping[str, NDArray[Any]]) -> bytes:
    """Raises KeyError with a weight that is missing, or that a plain ResNet does not have."""
    graph = _Graph(weights)
    stages = graph.stages("image")
    for name, weight in weights.items():
        if weight.ndim and name not in graph.used and not name.startswith("fc."):
            raise KeyError(name)
    onnx_graph = helper.make_graph(
        graph.nodes,
        "resnet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE_PX, SIDE_PX])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in stages],
        [numpy_helper.from_array(weight, name) for name, weight in graph.used.items()],
    )
    model = helper.make_model_gen_version(onnx_graph, opset_imports=[helper.make_opsetid("", 21)])
    serialized: bytes = model.SerializeToString()
    return serialized


class ResNet:
    """Each call uses one core, and several threads may call it at once."""

    def __init__(self, path: Path) -> None:
        try:
            model = _serialized(load_file(path))
        except (KeyError, SafetensorError, TypeError) as error:
            raise FatalError(
                f"{path} does not hold the weights of a plain ResNet ({error})",
                "give --model one such as timm/resnet18.a1_in1k or timm/resnet50.a1_in1k",
            ) from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, rgb: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Returns the four stages' maps, channels first, of a square picture of SIDE_PX."""
        image = ((rgb / np.float32(255) - _MEAN) / _STD).transpose(2, 0, 1)
        return [stage[0] for stage in self._session.run(None, {"image": image[None]})]
