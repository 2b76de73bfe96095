"""A model as a Python script in torch and the public blocks, which holds its own weights.

Whatever came from a user, such as a class's name, enters the script only through `repr`.
"""

import base64
import inspect
import re
from collections.abc import Iterable, Sequence
from textwrap import fill, indent

import torch
from torch import Tensor, nn

import sdnlab.nn as blocks
from sdnlab.errors import InputError
from sdnlab.models import script_classes, trunks
from sdnlab.models.base import Model
from sdnlab.models.checkpoint import kind_of
from sdnlab.models.classifier import Classifier
from sdnlab.models.committee import EACH, Committee, EnsembleLinear, Vote
from sdnlab.models.predictor import Predictor
from sdnlab.models.regressor import Regressor

Scripted = Classifier | Regressor | Predictor
"""The kinds of model that have a script."""

_WIDTH = 100

_SCRIPT = '''\
"""{about}
"""

import base64

import safetensors.torch
import torch
from torch import Tensor, nn

from sdnlab import Measure
{imports}


{classes}class Network(nn.Module):
{constants}

    def __init__(self):
        super().__init__()
{layers}

{forward}

{scaling}


WEIGHTS = """
{weights}"""

network = Network()
network.load_state_dict(safetensors.torch.load(base64.b64decode(WEIGHTS)))
network.eval()
'''

_BY_NAME = '''\
def select(self, cloud: Measure) -> Measure:
    """Return the model's columns, which a cloud without names must have in order."""
    if not cloud.columns:
        return cloud
    names = [name if name in self.columns else name.lower() for name in cloud.columns]
    order = [names.index(name if name in names else name.lower()) for name in self.columns]
    return cloud.with_points(cloud.points[..., order])
'''

_BY_CLOUD = '''\
def scaled(self, cloud: Measure) -> Measure:
    """Centre the cloud, and divide {words}."""
    for _ in range(2):  # the second pass removes the round-off of the first
        cloud = cloud.with_points(cloud.points - cloud.mean().unsqueeze(-2))
    w = cloud.weights.unsqueeze(-1)
    x = cloud.points.where(w > 0, 0)
    spread = {spread}
    return cloud.with_points(x / spread.where(spread > 1e-30, torch.inf))
'''

_SPREADS = {
    "cloud": (
        "it by its mean radius",
        "(w * x.norm(dim=-1, keepdim=True)).sum(-2, keepdim=True)",
    ),
    "axes": ("each axis by its deviation", "(w * x * x).sum(-2, keepdim=True).sqrt()"),
}


def as_script(model: Model) -> str:
    """Return the source of a script that defines `network`, a torch module equal to the model."""
    from safetensors.torch import save

    if not isinstance(model, Scripted):
        raise InputError(
            f"a {kind_of(type(model))} has no script, since it is more than one pass through "
            "blocks: open it with sdnlab.load. Classifiers, regressors and predictors have one"
        )
    writer = _Writer()
    with torch.no_grad():
        layers = "\n".join(writer.layers(model))
    classes = "".join(
        f"{inspect.getsource(kind)}\n\n"
        for name, kind in vars(script_classes).items()
        if getattr(kind, "__module__", "") == script_classes.__name__ and f"{name}(" in layers
    )
    used = [name for name in blocks.__all__ if re.search(rf"\b{name}\b", classes + layers)]
    weights = {name: _stored(tensor) for name, tensor in writer.weights.items()}
    scaling = "\n".join([*([_BY_NAME] if model.columns else []), _scaling(model)])
    return _SCRIPT.format(
        about=_about(model),
        imports=_listed("from sdnlab.nn import ", used, "()").replace(
            f"({', '.join(used)})", ", ".join(used)
        ),
        classes=classes,
        constants=indent("\n".join(_constants(model)) or "columns = []", " " * 4),
        layers=indent(layers, " " * 8),
        forward=indent(_forward(model), " " * 4),
        scaling=indent(scaling.rstrip(), " " * 4),
        weights=base64.encodebytes(save(weights)).decode(),
    )


class _Writer:
    """Writes modules as expressions, and gathers their weights under the script's names."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}

    def layers(self, model: Scripted) -> list[str]:
        """Return the statements that make the network's layers."""
        output = f"self.output = {self.module(model.output, 'output')}"
        if isinstance(model, Predictor):
            return [f"self.blocks = {_sequential(self.trunk(model.trunk, 'blocks'))}", output]
        lines, path = [], "blocks"
        if pose := model.architecture.pose:
            path, last = "blocks.network", model.surroundings.layers[-1]
            self.keep(model.surroundings, "surroundings")
            sizes = f"{model.dimension!r}, {last.out_features!r}, space={pose!r}"
            lines.append(f"self.surroundings = Surroundings({sizes})")
        parts = self.trunk(model.trunk, path)
        for layer in model.head:
            if not (isinstance(layer, nn.Dropout) and layer.p == 0):
                parts.append(self.module(layer, f"{path}.{len(parts)}"))
        whole = _sequential(parts)
        whole = _call("AnyPose", [whole, f"space={pose!r}"]) if pose else whole
        return [*lines, f"self.blocks = {whole}", output]

    def trunk(self, trunk: nn.Module, path: str) -> list[str]:
        """Return the expressions of a sequence that does what the trunk does."""
        parts: list[str] = []

        def add(module: nn.Module, comment: str = "") -> None:
            parts.append(comment + self.module(module, f"{path}.{len(parts)}"))

        match trunk:
            case trunks.Stack():
                for step, block in zip(trunk.steps, trunk.blocks, strict=False):
                    add(block, f"# {step.block}: {step.formula}\n")
                if isinstance(trunk.norm, nn.LayerNorm):
                    add(trunk.norm)
            case trunks.Residual():
                dimension = trunk.blocks[0].d_in
                for block, *rest in zip(trunk.blocks, trunk.readouts, trunk.norms, strict=True):
                    own = f"{path}.{len(parts)}"
                    self.keep(rest[0], f"{own}.readout")
                    self.keep(rest[1], f"{own}.norm")
                    inner = self.module(block, f"{own}.block")
                    parts.append(_call("Residual", [inner, f"dimension={dimension!r}"]))
                if isinstance(trunk, trunks.Blocks):
                    self.keep(trunk.integrate, f"{path}.{len(parts)}")
                    features, width = trunk.integrate.linear.weight.shape
                    parts.append(f"PowerMean({width}, {features}, power={trunk.power!r})")
                    add(trunk.norm)
            case nn.Sequential():
                for layer in trunk:
                    add(layer)
            case _:
                add(trunk)
        return parts

    def module(self, module: nn.Module, path: str) -> str:
        """Return the expression that makes a module of the same function, at `path`."""
        match module:
            case nn.Sequential():
                return _sequential(self.module(m, f"{path}.{k}") for k, m in enumerate(module))
            case trunks._TwoLocal():
                first = blocks.KeepPosition(module.first, module.first.d_in)
                return self.module(nn.Sequential(first, module.second), path)
            case blocks.KeepPosition(block=nn.Module() as inner):
                space = f"space={module.space!r}"
                return _call("KeepPosition", [self.module(inner, f"{path}.block"), space])
            case blocks.PushForward(h=nn.Module() as inner):
                return _call("PushForward", [self.module(inner, f"{path}.h")])
            case blocks.Integrate(g=nn.Identity()):
                return "Integrate()"
            case blocks.Integrate(g=nn.Module() as inner):
                return _call("Integrate", [self.module(inner, f"{path}.g")])
            case blocks.Interaction() | blocks.LocalInteraction():
                self.linear(torch.cat(module.halves(), 1), module.linear.bias, f"{path}.linear")
                sizes = f"{module.d_in!r}, {module.d_out!r}"
                if isinstance(module, blocks.Interaction):
                    return f"Interaction({sizes})"
                return (
                    f"LocalInteraction({sizes}, radius={module.radius!r}, space={module.space!r})"
                )
            case Committee():
                self.weights |= {f"{path}.centre": module.centre, f"{path}.scale": module.scale}
                self.module(module.atoms, f"{path}.atoms.h.0")
                self.module(module.offsets, f"{path}.offsets.h.0")
                self.module(module.summaries, f"{path}.summaries.0")
                return f"Committee({module.atoms.weight.shape[-1]}, {EACH * module.width!r})"
            case EnsembleLinear():
                return self.linear(module.matrix(), module.bias.flatten(), path)
            case Vote():  # a weighted sum of the members' linear layers is one linear layer
                shares = module.shares.repeat_interleave(EACH)[:, None, None] / EACH
                matrix = (shares * module.weight).transpose(0, 1).flatten(1)
                return self.linear(matrix, (shares * module.bias).sum((0, 1)), path)
            case nn.Linear():
                return self.linear(module.weight, module.bias, path)
        self.keep(module, path)
        match module:
            case blocks.Tensorize():
                return "Tensorize()"
            case blocks.AppendNoise(fixed=Tensor() as draws):
                return f"AppendNoise({module.dim!r}, draws={len(draws)})"
            case nn.LayerNorm():
                return f"nn.LayerNorm({len(module.weight)})"
            case nn.BatchNorm1d():
                return f"BatchNorm({len(module.weight)})"
            case nn.Dropout():
                return f"nn.Dropout({module.p!r})"
            case nn.ReLU() | nn.SiLU():
                return f"nn.{type(module).__name__}()"
            case trunks._Maximum():
                return "Maximum()"
        raise InputError(f"the model has a {type(module).__name__}, which no script can hold")

    def linear(self, weight: Tensor, bias: Tensor, path: str) -> str:
        self.weights |= {f"{path}.weight": weight, f"{path}.bias": bias}
        return f"nn.Linear({weight.shape[1]}, {weight.shape[0]})"

    def keep(self, module: nn.Module, path: str) -> None:
        self.weights |= module.state_dict(prefix=f"{path}.")


def _about(model: Scripted) -> str:
    """Return the script's docstring, which holds none of a user's words."""
    if isinstance(model, Classifier):
        use = "`network(cloud).softmax(-1)` gives the probability of each of `network.classes`."
    elif isinstance(model, Regressor):
        use = "`network(cloud)` gives the value of each of `network.targets`."
    else:
        use = "`network(cloud)` moves each atom to where it will be."
    use += " `cloud` is an `sdnlab.Measure` of raw values, or a batch of them."
    if cofactor := model.preprocessing.arcsinh:
        use += f" Read its file with arcsinh={cofactor!r}, as the training data's were."
    if model.compensated:
        use += " Read its file with compensate=True."
    if model.preprocessing.up:
        use += " Its z axis must point up."
    use += (
        f" Above {model.most_atoms:,} points, sdnlab's own model merges or splits a cloud to save "
        "memory, and so answers a little differently: this script takes it whole."
    )
    title = f"A {kind_of(type(model))} of clouds in {model.dimension!r}-D, written out by sdnlab."
    return f"{title}\n\n{fill(use, _WIDTH)}"


def _constants(model: Scripted) -> Iterable[str]:
    values: dict[str, object] = {"columns": model.columns}
    if model.scaling.kind == "fixed":
        values |= {name: getattr(model.scaling, name) for name in ("centre", "scale", "bound")}
    if isinstance(model, Classifier):
        values = {"classes": model.classes, **values, "temperature": model.temperature.item()}
    if isinstance(model, Regressor):
        units = {"target_centre": model.units.centre, "target_scale": model.units.scale}
        values = {"targets": model.targets, **values, **units}
    for name, value in values.items():
        if not isinstance(value, Sequence):
            yield f"{name} = {value!r}"
        elif value:
            items = [repr(str(each) if isinstance(each, str) else float(each)) for each in value]
            yield _listed(f"{name} = ", items, "[]")


def _forward(model: Scripted) -> str:
    signature = "cloud: Measure) -> Tensor"
    lines = ["cloud = self.select(cloud)"] if model.columns else []
    if isinstance(model, Predictor):
        signature, cofactor = "cloud: Measure) -> Measure", model.scaling.arcsinh
        lines += [
            "scaled = self.scaled(cloud).to(self.output.weight)",
            "atoms = self.blocks(scaled).points",
            *([] if model.interact else ["atoms = torch.cat([scaled.points, atoms], -1)"]),
            f"x = (cloud.points / {cofactor!r}).asinh()" if cofactor else "x = cloud.points",
            "x = x + self.output(atoms).to(x) * x.new_tensor(self.scale)",
            f"return cloud.with_points({f'x.sinh() * {cofactor!r}' if cofactor else 'x'})",
        ]
    else:
        given = "self.surroundings(cloud)" if model.architecture.pose else "cloud"
        lines += [
            "cloud = self.scaled(cloud).to(self.output.weight)",
            f"y = self.output(self.blocks({given}))",
        ]
        if model.scaling.kind != "fixed":
            lines += [
                "y = y * cloud.points.flatten(-2).any(-1, keepdim=True)  # a point says nothing"
            ]
    if isinstance(model, Classifier):
        lines += ["return y / self.temperature"]
    if isinstance(model, Regressor):
        if (units := model.units).size:
            is_counted = units.size == "atoms"
            signature = f"cloud: Measure, size{'=None' if is_counted else ''}) -> Tensor"
            what = "number of atoms" if is_counted else "total mass"
            count = "(cloud.weights > 0).sum(-1) if size is None else " if is_counted else ""
            lines += [
                f"size = {count}torch.as_tensor(size)  # the {what}",
                f"excess = (size - {float(units.usual_size)!r}) / {float(units.size_spread)!r}",
                "level, slope = y.chunk(2, -1)",
                "y = level + slope * excess.to(y).unsqueeze(-1)",
            ]
        lines += [
            "centre, scale = y.double().new_tensor([self.target_centre, self.target_scale])",
            "return centre + scale * y",
        ]
    return f"def forward(self, {signature}:\n" + indent("\n".join(lines), " " * 4)


def _scaling(model: Scripted) -> str:
    if (scaling := model.scaling).kind != "fixed":
        words, spread = _SPREADS[scaling.kind]
        return _BY_CLOUD.format(words=words, spread=spread)
    cofactor = scaling.arcsinh
    lines = [
        '"""Standardise each column as the training data\'s were."""',
        f"x = (cloud.points / {cofactor!r}).asinh()" if cofactor else "x = cloud.points",
        "x = (x - x.new_tensor(self.centre)) / x.new_tensor(self.scale)",
        f"bound = {'x.new_tensor(self.bound)' if scaling.bound else '1e6'}",
        "return cloud.with_points(x.clamp(-bound, bound))",
    ]
    return "def scaled(self, cloud: Measure) -> Measure:\n" + indent("\n".join(lines), " " * 4)


def _sequential(parts: Iterable[str]) -> str:
    return _call("nn.Sequential", list(parts))


def _call(name: str, arguments: Sequence[str]) -> str:
    """Return a call on one line if that is short, and otherwise with a line for each argument."""
    line = f"{name}({', '.join(arguments)})"
    if len(line) <= _WIDTH - 20 and "\n" not in line:
        return line
    return f"{name}(\n" + "".join(indent(f"{each},\n", " " * 4) for each in arguments) + ")"


def _listed(start: str, items: Sequence[str], brackets: str) -> str:
    """Return a bracketed list after `start`, in lines that are broken only between its items."""
    if len(line := f"{start}{brackets[0]}{', '.join(items)}{brackets[1]}") <= _WIDTH - 4:
        return line
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH - 10:
            lines.append("")
        lines[-1] += f" {item},"
    return f"{start}{brackets[0]}\n" + "".join(f"   {line}\n" for line in lines) + brackets[1]


def _stored(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu().contiguous().clone()
    return tensor.float() if tensor.is_floating_point() else tensor
