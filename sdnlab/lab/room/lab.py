"""The wall: the lecturer asks for drawings, sees them arrive, and trains a network on them."""

from functools import lru_cache, partial
from typing import Any

import panel as pn
from markupsafe import Markup

from sdnlab.errors import InputError
from sdnlab.lab.common import strokes
from sdnlab.lab.parts import thumbnails
from sdnlab.lab.parts.background import spawn
from sdnlab.lab.parts.readings import count
from sdnlab.lab.parts.style import CLASS_COLOURS, sheet
from sdnlab.lab.parts.thumbnails import Card
from sdnlab.lab.parts.widgets import bench, button, card, column, header, row, styled, text
from sdnlab.lab.room import plane, wall
from sdnlab.lab.room.actions import WallActions
from sdnlab.lab.room.door import Door
from sdnlab.lab.room.wall import MAX_CLASSES, MAX_DRAWINGS

_CLASS = Markup(
    '<p class="heading"><span class="chip" style="background:{}"></span>{} '
    '<span class="muted">{}</span></p>'
)
_SCORE = Markup(
    '<p role="status" class="answer"><strong>{:.0%}</strong> '
    "<span>right, on the drawings of {} that it never saw</span></p>"
)
_ABOUT = "A network learns from some students’ drawings, and is checked on the others’."


class WallLab(WallActions):
    title = "Wall"

    def _layout(self) -> list[Any]:
        self._box = column("flat grow")
        return [self._box]

    def _host(self, guest: Any) -> None:
        super()._host(guest)
        self._door, ui = guest, self._ui
        outside = card("entrance", header("A wall of the class’s drawings"), guest.entrance())
        elsewhere = text("The wall is on the lecturer’s page.", "muted")
        cards = self._asking_card(guest), self._wall_card(), self._training_card(guest)
        self._box.stylesheets += [sheet("room")]
        self._box.objects = [
            ui.when(lambda: self._shown and not guest.link(), outside),
            ui.when(lambda: guest.student.code, elsewhere),
            ui.later(lambda: guest.lecturer.code, bench("", *cards)),
        ]

    def _asking_card(self, door: Door) -> Any:
        ui, lecturer = self._ui, door.lecturer
        field = pn.widgets.TextInput(
            label="What should they draw?", placeholder="cat, house, 4", **styled("tall", "input")
        )

        def ask() -> None:
            if not (names := wall.names_in(field.value_input or field.value or "")):
                raise InputError("Type what they should draw, with commas between several things.")
            self._room.ask(names)

        def asked() -> str:
            names = ", ".join(self._room.asked)
            return Markup("They are drawing <b>{}</b>.").format(names) if names else ""

        field.param.watch(lambda _: lecturer.attempt(ask), "enter_pressed")
        stop = lecturer.button("Stop asking", lambda: self._room.ask([]), "stop")
        buttons = lecturer.button("Ask", ask, "pen", "primary"), ui.when(asked, stop)
        return card(
            "",
            ui.text(
                lambda: Markup("<h2>{} in the room</h2>").format(
                    count(len(self._room.students), "student")
                ),
                "live title",
            ),
            door.invitation(),
            column("stack ruled", field, row("row fill", *buttons), ui.text(asked, "muted")),
        )

    def _wall_card(self) -> Any:
        ui = self._ui
        stage = self._stage(
            label="The drawings on the VAE’s plane",
            layers=lambda: self._plane.value or [],
            view=plane.VIEW,
            caption="Each drawing is at its code. Grey: the digits that the plane decodes to",
        )
        shelves = column("wall", *map(self._shelf, range(MAX_CLASSES)))

        def hint() -> str:
            found = self._room.wall
            if self.view == "plane":
                keys = map(_CLASS.format, CLASS_COLOURS, found.classes, [""] * MAX_CLASSES)
                return Markup('<div class="line">{}</div>').format(Markup().join(keys))
            if not found.classes:
                return "Ask for a drawing. Those that students send appear here."
            return "Tap a drawing to remove it." if found.sent else "Waiting for the first one…"

        undo = ui.hinted(
            button("Put back", self._undo, "undo"), "The drawing that was removed last"
        )
        save = self._download(
            "Download", "wall.csv", lambda: partial(wall.as_csv, self._room.wall.drawings)
        )
        ui.hinted(save, "As wall.csv, for: sdnlab train classifier --data wall.csv --group student")
        made = card(
            "centre",
            header(
                "The wall",
                ui.choice("view", {"drawings": "Drawings", "plane": "On the VAE’s plane"}),
            ),
            ui.when(lambda: self.view == "drawings", shelves),
            ui.when(lambda: self.view == "plane", stage),
            row(
                "row",
                ui.text(hint, "muted grow"),
                ui.follow(undo, disabled=lambda: not self._room.wall.removed),
                ui.follow(save, disabled=lambda: not self._room.wall.drawings),
            ),
        )
        made.stylesheets += [sheet("room")]
        return made

    def _shelf(self, k: int) -> Any:
        """The drawings of one class, oldest first, so that none moves under a finger."""

        def label() -> str:
            return classes[k] if k < len(classes := self._room.wall.classes) else ""

        def cards() -> list[Card]:
            name = label()
            own = [each for each in self._room.wall.drawings if each.label == name] if name else []
            return [
                Card(_picture(d.strokes), f"Remove {name} {n}", d) for n, d in enumerate(own, 1)
            ]

        def is_wanted() -> bool:
            return label() in self._room.asked or bool(cards())

        ui = self._ui
        title = ui.text(
            lambda: _CLASS.format(CLASS_COLOURS[k], label(), count(len(cards()), "drawing"))
        )
        gallery = ui.cards(f"Class {k + 1}", cards, self._remove, "wrapped sketches", "room")
        return ui.later(is_wanted, column("tight", title, gallery))

    def _training_card(self, door: Door) -> Any:
        ui = self._ui

        def has_model() -> bool:
            return bool(self._run.latest or self._room.model)

        def progress() -> Markup:
            job = self._run.job
            words = self._run.headline() if job else _ABOUT
            form = Markup(
                '<p class="{}">{}</p><progress aria-label="Progress" value="{:.3f}"></progress>'
            )
            return form.format(
                "heading" if job else "muted", words, job.step / (job.plan.steps or 1) if job else 0
            )

        def score() -> str:
            if not ((job := self._run.job) and job.rows):
                return ""
            held_out = count(self._room.held_out, "student")
            return _SCORE.format(job.rows[-1]["validation_accuracy"], held_out)

        train = button("Train on the wall", lambda: spawn(self._train()), "play", "primary")
        send = door.lecturer.button("Send the model", self._hand_out, "send", "accent")
        ui.follow(send, label=lambda: "On their phones" if self._is_out() else "Send the model")
        save = self._download("Model", "model.safetensors", lambda: partial(bytes, self._model()))
        table = ui.text(
            lambda: Markup('<div class="scroll">{}</div>').format(self._run.picture.table),
            "filling",
        )
        return card(
            "",
            header("The class’s model"),
            ui.follow(train, disabled=lambda: self._starting or self._run.is_live),
            ui.text(progress),
            ui.when(score, ui.text(score, "live small")),
            ui.when(lambda: self._run.picture.table, table),
            row(
                "row fill",
                *(
                    ui.follow(each, disabled=lambda: not has_model())
                    for each in (send, ui.hinted(save, name="Download the model"))
                ),
            ),
        )


@lru_cache(2 * MAX_DRAWINGS)
def _picture(text: str) -> str:
    return thumbnails.of_strokes([0.8 * path for path in strokes.fitted(text)])
