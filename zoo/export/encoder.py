"""The user's own encoder as an ONNX graph, written by its framework's exporter."""

from typing import Any

import onnx
from onnx import helper

from zoo.errors import ZooError, describe
from zoo.seam import Arrays, EncoderRunner

ENCODER_OPSET = 18  # the oldest that PyTorch's exporter writes


def encoder_model(runner: EncoderRunner, weights: Arrays) -> onnx.ModelProto:
    cannot = f"The encoder {runner.blueprint.kind.__name__} cannot be exported"
    try:
        model: onnx.ModelProto = runner.onnx(weights, ENCODER_OPSET)
    except ZooError:
        raise
    except Exception as error:
        cause = describe(error.__cause__ or error).strip().splitlines()[0]
        raise ZooError(f"{cannot}: its framework's exporter raised {cause}") from error
    if any(x.type.tensor_type.shape.dim[0].dim_value for x in model.graph.input):
        raise ZooError(f"{cannot}, since it depends on the batch's size. Reshape with -1 instead.")
    _translate_erfc(model.graph)
    for node in model.graph.node:
        if node.domain or not onnx.defs.has(node.op_type):
            raise ZooError(f"{cannot}: ONNX has no {node.op_type}. Use another operation there.")
    _strip(model.graph)
    return model


def _translate_erfc(graph: onnx.GraphProto) -> None:
    """Keras's GELU uses erfc = 1 - erf, which its exporter leaves untranslated."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Erfc":
            erf, one = f"{node.output[0]}/erf", f"{node.output[0]}/one"
            graph.initializer.append(helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1.0]))
            graph.node.insert(index, helper.make_node("Erf", node.input, [erf]))
            node.CopyFrom(helper.make_node("Sub", [one, erf], list(node.output)))


def _strip(message: Any) -> None:
    """Remove the source locations that exporters record: a shared model must not leak them."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                _strip(child)
