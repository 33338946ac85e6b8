"""Writes a network as ncnn's pair of files, with activations fused where ncnn's own optimizer would fuse them."""

from pathlib import Path

from architectures import Layer, Network

ACTIVATIONS = {"": "", "relu": " 9=1", "relu6": " 9=3 -23310=2,0.0,6.0"}
PLAIN = {
    "add": "BinaryOp 0=0",
    "scale": "BinaryOp 0=2",
    "silu": "Swish",
    "sigmoid": "Sigmoid",
    "concat": "Concat 0=0",
    "shuffle": "ShuffleChannel 0=2",
    "mean": "Pooling 0=1 4=1",
}
RAW_FLOATS = bytes(4)  # the tag before a layer's filters


def describe(layer: Layer) -> str:
    """The layer's type, and then its numbered parameters."""
    (height, width), (top, left) = layer.kernel, layer.pad
    match layer.op:
        case "conv" if layer.inputs[0].size > 1:
            kind = "Convolution" if layer.groups == 1 else f"ConvolutionDepthWise 7={layer.groups}"
            window = f"1={width} 11={height} 3={layer.stride} 4={left} 14={top}"
            return f"{kind} 0={layer.channels} {window} 5=1 6={layer.weights[0].size}{ACTIVATIONS[layer.act]}"
        case "conv" | "dense":
            return f"InnerProduct 0={layer.channels} 1=1 2={layer.weights[0].size}"
        case "max_pool" | "mean_pool":
            return f"Pooling 0={int(layer.op == 'mean_pool')} 1={width} 2={layer.stride} 3={left} 5=1"
        case "slice":
            return f"Crop -23309=1,{layer.first} -23310=1,{layer.first + layer.channels} -23311=1,0"
    return PLAIN[layer.op]


def write_ncnn(network: Network, path: Path) -> None:
    """The input is "image", and the output has the last layer's name."""
    lines: list[str] = []
    blobs: set[str] = set()
    unread: dict[Layer, list[str]] = {}

    def add(description: str, inputs: list[str], outputs: list[str]) -> None:
        kind, *parameters = description.split()
        lines.append(
            " ".join([kind, f"n{len(lines)}", str(len(inputs)), str(len(outputs)), *inputs, *outputs, *parameters])
        )
        blobs.update(outputs)

    for layer in [network.image, *network.layers]:
        inputs = [unread[x].pop() for x in layer.inputs]
        if layer.op == "add" and layer.act:
            add(describe(layer), inputs, [f"{layer.name}_sum"])
            add("ReLU", [f"{layer.name}_sum"], [layer.name])
        else:
            add(describe(layer) if inputs else "Input", inputs, [layer.name])
        readers = sum(other.inputs.count(layer) for other in network.layers)
        unread[layer] = [f"{layer.name}_{i}" for i in range(readers)] if readers > 1 else [layer.name]
        if readers > 1:  # a blob has one reader
            add("Split", [layer.name], unread[layer])

    path.with_suffix(".param").write_text("\n".join(["7767517", f"{len(lines)} {len(blobs)}", *lines, ""]))
    with path.with_suffix(".bin").open("wb") as file:
        for layer in network.layers:
            if layer.weights:
                file.writelines([RAW_FLOATS, *(array.tobytes() for array in layer.weights)])
