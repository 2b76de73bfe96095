"""What the Train lab offers for each task."""

from sdnlab.training.tasks import TASKS

OFFERS = {name: spec.lab for name, spec in TASKS.items()}

DATA_TITLES = {
    "toy": "Toy classes",
    "mnist-sample": "MNIST sample",
    "drawn": "Draw my own",
    "file": "My file",
    "flocks": "Simulated flocks",
    "snapshots": "Simulated cells",
    "tracks": "Simulated fish",
    "toy-numbers": "Toy rings",
    "toy-pairs": "Toy cells and a drug",
}
