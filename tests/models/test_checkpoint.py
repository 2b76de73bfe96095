import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.models import Architecture, Classifier, Scaling, save
from sdnlab.models.checkpoint import FORMAT, read_tensors

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saved(tmp_path):
    scaling = Scaling("fixed", (5e6 + 0.1, -2.0), (0.5, 3.0))
    model = Classifier(["a", "b", "é"], 2, Architecture(radii=(1.0,), dropout=0.5), scaling)
    save(model, tmp_path / "model.safetensors")
    return model.eval(), tmp_path / "model.safetensors"


def test_a_model_comes_back_with_its_preprocessing(saved):
    model, file = saved
    cloud = Measure(torch.randn(20, 2).double() + torch.tensor([5e6, 0]))
    for name in (file, str(file), file.parent):
        loaded = sdnlab.load(name)
        assert (loaded.classes, loaded.training) == (["a", "b", "é"], False)
        assert torch.equal(loaded.predict(cloud), model.predict(cloud))
        assert all(parameter.requires_grad for parameter in loaded.parameters())


@pytest.mark.parametrize(
    "name",
    [
        *(f"{kind}-format-1" for kind in ("classifier", "flock", "vae", "flow")),
        *(f"{kind}-format-2" for kind in ("classifier", "committee", "any-pose")),
        *(f"{kind}-format-2" for kind in ("regressor", "predictor", "motion", "local-motion")),
        "stack-format-3",
    ],
)
def test_a_stored_model_still_gives_the_answer_that_it_gave(name):
    """Every later release must pass this with the files unchanged."""
    stored = json.loads((FIXTURES / f"{name}.json").read_text())
    model, cloud = sdnlab.load(FIXTURES / f"{name}.safetensors"), Measure(stored["points"])
    answer = model.velocity(cloud) if "flow" in name else model(cloud)
    answer = model.decode(answer, 5) if "vae" in name else answer
    answer = (answer.points if isinstance(answer, Measure) else answer).float()
    assert_close(answer, torch.tensor(stored["answer"]), atol=1e-4, rtol=0)


def rewrite(file, change):
    tensors, header = read_tensors(file)
    change(header)
    save_file(tensors, file, {"sdnlab": json.dumps(header)})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "no model"),
        (lambda file: file.write_bytes(b""), "damaged"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "damaged"),
        (lambda file: torch.save({"weight": torch.ones(1)}, file), "not a safetensors file"),
        (lambda file: save_file({"weight": torch.ones(1)}, file), "not one of sdnlab's"),
        (lambda file: rewrite(file, lambda h: h.update(format=FORMAT + 1)), "upgrade sdnlab"),
        (lambda file: rewrite(file, lambda h: h.update(kind="teapot")), "teapot"),
        (lambda file: rewrite(file, lambda h: h["config"].update(dimension=10**9)), "disagree"),
        (lambda file: rewrite(file, lambda h: h["config"].pop("scaling")), "disagree"),
    ],
)
def test_a_bad_file_names_its_cause(saved, damage, cause):
    damage(saved[1])
    with pytest.raises(InputError, match=cause):
        sdnlab.load(saved[1])
