"""A path through the labs. Each lesson is only a link, with a short name for it."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import parse_qsl


class Lesson(NamedTuple):
    title: str
    minutes: int
    scene: str
    """The link's other parameters."""
    question: str


LESSONS = {
    "points": Lesson(
        "A digit is a cloud",
        10,
        "lab=classify&show=examples.thin.jitter.outliers",
        "Draw a digit, then thin it. How few points does the network need, and what hurts it more: "
        "losing points, or gaining stray ones?",
    ),
    "block": Lesson(
        "Inside a block",
        10,
        "lab=theory&show=draw.block.radius.layer",
        "Tap a point, and go through the kinds of block. In which does its new place depend on the "
        "other points? In which do all points go to one place?",
    ),
    "measures": Lesson(
        "Measures, not arrays",
        10,
        "lab=theory&topic=measures&mass=0.1&show=draw.shuffle.copies.resample.mass",
        "Two networks read this 3. Ours averages over its points, each by its weight, and PointNet "
        "takes a maximum. The orange point is a stray. Slide Outlier down until it weighs a "
        "millionth of the whole, drag it about, and watch Belief moved. Which network stops "
        "noticing it, and why can the other never stop?",
    ),
    "distance": Lesson(
        "Moving mass",
        10,
        "lab=theory&topic=distance&show=draw.cost.blur",
        "Drag the points until the plans of W₁ and W₂ differ. Which one avoids long moves? Then "
        "choose Sinkhorn, and raise the blur: what does the plan turn into?",
    ),
    "descent": Lesson(
        "Down an energy",
        10,
        "lab=flow&preset=distances&trails=1&show=draw.compare.match.blur.trails.field.plan",
        "Both clouds run to the same target, by different distances. Play. Which leaves stragglers "
        "behind, and what in its velocity field explains that?",
    ),
    "patterns": Lesson(
        "Rings and disks",
        5,
        "lab=flow&preset=ring&show=draw.attraction.repulsion.noise",
        "Play, and lower the exponent b as it runs. When does the ring fill in? Paint more "
        "mass into it: does its radius change?",
    ),
    "fates": Lesson(
        "Who divides, and who decides",
        10,
        "lab=flow&mode=learnt&show=draw.growth.diffusion",
        "These simulated cells flow into two branches. Play, and circle the upper one. Why does it "
        "end up the larger: do more cells choose it? Set Growth to 0 and see. Then tap a pale "
        "green cell on the left, and set Noise to 0. What becomes of its choice?",
    ),
    "flocks": Lesson(
        "Foreseeing a flock",
        10,
        "lab=flock&show=presets.draw.ghost",
        "The grey cloud is a network’s guess at the end. Aim the arrows and play. Can you find a "
        "scene in which it is badly wrong? Does it warn you?",
    ),
    "school": Lesson(
        "The law of a school",
        10,
        "lab=flock&mode=tracks&show=law.attraction.alignment.maps.fan.newcomer",
        "A network has learnt the rule of these simulated fish. Choose Learnt, play, and watch the "
        "charts. With Alignment at 0, they stay together but their headings scatter. Put it back, "
        "and set Attraction to 0: they pile up. What else must that force do? And why does "
        "Cucker-Smale keep whatever spacing it is given?",
    ),
    "codes": Lesson(
        "A plane of digits",
        10,
        "lab=manifold&show=plane.points.path",
        "Pin a 7 and a 6, and play the path. Which of the two ways moves the points less, and what "
        "does each pass through?",
    ),
    "training": Lesson(
        "Train your own",
        15,
        "lab=train&data=drawn&show=block.depth.width",
        "Invent two symbols, draw five of each, and press Start. Then try to fool it. Which new "
        "examples mend its mistakes?",
    ),
    "averages": Lesson(
        "What an average hides",
        10,
        "lab=train&data=toy-spots&layers=pointwise(32) integrate(32)&rate=0.02&steps=400"
        "&show=layers.inside.rate.steps",
        "This network moves each point on its own, averages, and answers with a weighted sum. "
        "Press Start, then give it more channels and more pointwise blocks: its loss stays near "
        "a coin’s 0.69. Why? Hint: a ring is the average of three spots over all their turns. Now "
        "add a dense block: why does that help?",
    ),
    "pairs": Lesson(
        "What tensorization buys",
        10,
        "lab=train&data=toy-spots&layers=integrate(64)&rate=0.05&show=layers.inside.rate.steps",
        "A weighted sum of averages over points cannot tell these rings from these spots. Add "
        "tensorize and press Start: one over pairs can. What does a pair know that no turn "
        "changes? Look inside, and count the atoms. Then add a pointwise block: what does it cost "
        "after tensorize, and what before?",
    ),
    "together": Lesson(
        "Teach one together",
        15,
        "lab=wall",
        "Open a room, ask the class for two or three things, and train on the wall. Send the model "
        "back: whose drawings fool it, and do they still once they are on the wall?",
    ),
}


_EARLIER_QUESTIONS = {
    "Drag the orange outlier, and make it ever lighter. Which network stops noticing it, and why "
    "can the other never stop?": "measures",
    "These simulated fish follow a hidden rule. Play, and let the learnt law take over. What "
    "becomes of the school without alignment, and without attraction? What does Cucker-Smale "
    "lack?": "school",
}
"""A stored link names its lesson only by its question, so a reworded one's old words stay here."""


def following(question: str) -> tuple[str, str] | None:
    """Return the name and title of the lesson after the one that asks this."""
    names = {lesson.question: name for name, lesson in LESSONS.items()} | _EARLIER_QUESTIONS
    after = dict(pairwise(LESSONS)).get(names.get(question, ""))
    return (after, LESSONS[after].title) if after else None


def expanded(link: Mapping[str, str]) -> dict[str, str]:
    """Return the link, with the parameters of the lesson that it names under its own."""
    if (lesson := LESSONS.get(link.get("lesson", ""))) is None:
        return dict(link)
    return {**dict(parse_qsl(lesson.scene)), "question": lesson.question, **link}
