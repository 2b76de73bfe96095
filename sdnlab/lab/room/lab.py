"""The wall: the lecturer asks for drawings, sees them arrive, and trains a network on them."""

from collections.abc import Callable
from functools import lru_cache, partial

import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.references import Reference, linked
from sdnlab.lab.components.style import CLASS_COLOURS, sheet
from sdnlab.lab.components.thumbnails import Card
from sdnlab.lab.components.widgets import (
    bench,
    button,
    card,
    column,
    header,
    heading,
    row,
    styled,
    text,
)
from sdnlab.lab.concurrency.threads import spawn
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.room import plane, training, wall
from sdnlab.lab.room.lecturer import Lecturer
from sdnlab.lab.room.menu import RoomMenu
from sdnlab.lab.room.room import Room
from sdnlab.lab.room.wall import MAX_CLASSES, MAX_DRAWINGS, Drawing, Wall

_CLASS = Markup(
    '<p class="heading"><span class="chip" style="background:{}"></span>{} '
    '<span class="muted">{}</span></p>'
)
_SCORE = Markup(
    '<p role="status" class="answer"><strong>{:.0%}</strong> '
    "<span>right, on the drawings of {} that it never saw</span></p>"
)
_ABOUT = "A network learns from some students’ drawings, and is checked on the others’."


class WallLab(Lab):
    """Shows the room that its page leads. A student's page is never given that room."""

    title = "Wall"
    view_only = (*Lab.view_only, "view")

    view: param.Selector[str] = param.Selector(objects=["drawings", "plane"], label="View")

    def setup(self) -> None:
        self._menu: RoomMenu | None = None
        self._plane = self.compute(lambda _, *shown: plane.layers(*shown), more=self._on_the_plane)

    @property
    def _room(self) -> Room:
        return self._menu.lecturer.room if self._menu else Room()

    def _follow(self, function: Callable[[], object]) -> Reference:
        return self.depends(function, "page.room_revision", "view")

    @param.depends("page.room_revision", "view")
    def _on_the_plane(self) -> tuple | None:
        found = self._room.wall
        return (tuple(found.drawings), tuple(found.classes)) if self.view == "plane" else None

    def undo(self) -> None:
        """Put back the drawing that was removed last. The wall's work belongs to its room."""
        self._change_wall(Wall.put_back)

    def redo(self) -> None:
        self._change_wall(Wall.remove_again)

    def _remove(self, drawing: Drawing) -> None:
        self._change_wall(lambda found: found.remove(drawing))

    def _change_wall(self, change: Callable[[Wall], None]) -> None:
        def edit() -> None:
            with self._room.editing():
                change(self._room.wall)

        if self._menu and self._room.code:
            self._menu.lecturer.attempt(edit)

    async def _train(self) -> None:
        with self.notices.reporting("room"):
            await training.train(self._room)

    def _is_out(self) -> bool:
        room = self._room
        return room.trained.key == room.model == room.scene.link.get("trained")

    # The page

    def layout(self) -> list[Viewable]:
        self._box = column("flat grow")
        return [self._box]

    def show_room(self, menu: RoomMenu) -> None:
        self._menu, ui = menu, self.ui
        outside = card("entrance", header("A wall of the class’s drawings"), menu.entrance())
        elsewhere = text("The wall is on the lecturer’s page.", "muted")
        cards = self._asking_card(menu), self._wall_card(), self._training_card(menu.lecturer)
        self._box.stylesheets += [sheet("room")]
        self._box.objects = [
            ui.when(self._follow(lambda: self.page.is_shown and not menu.link()), outside),
            ui.when(self._follow(lambda: menu.student.code), elsewhere),
            ui.later(self._follow(lambda: menu.lecturer.code), bench("", *cards)),
        ]

    def _asking_card(self, menu: RoomMenu) -> Viewable:
        ui, lecturer = self.ui, menu.lecturer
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
        buttons = lecturer.button("Ask", ask, "pen", "primary"), ui.when(self._follow(asked), stop)
        return card(
            "",
            text(
                self._follow(
                    lambda: heading(count(len(self._room.students), "student") + " in the room")
                ),
                "live title",
            ),
            menu.invitation(),
            column(
                "stack ruled", field, row("row fill", *buttons), text(self._follow(asked), "muted")
            ),
        )

    def _wall_card(self) -> Viewable:
        ui = self.ui
        stage = self.stage(
            label="The drawings on the VAE’s plane",
            layers=pn.bind(lambda layers: layers or [], self._plane.param.value),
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
                return "The drawings that they send appear here."
            return "Tap a drawing to remove it." if found.sent else "Waiting for the first one…"

        undo = ui.hinted(button("Put back", self.undo, "undo"), "The drawing that was removed last")
        redo = ui.hinted(button("Redo", self.redo, "redo", "bare"), "Redo: remove it again")
        save = self.page.download(
            "Download", "wall.csv", lambda: partial(wall.as_csv, self._room.wall.drawings)
        )
        ui.hinted(save, "As wall.csv, for: sdnlab train classifier --data wall.csv --group student")
        made = card(
            "centre",
            header(
                "The wall",
                ui.choice("view", {"drawings": "Drawings", "plane": "On the VAE’s plane"}),
            ),
            ui.when(self.equals("view", "drawings"), shelves),
            ui.when(self.equals("view", "plane"), stage),
            row(
                "row",
                text(self._follow(hint), "muted grow"),
                linked(undo, disabled=self._follow(lambda: not self._room.wall.removed)),
                linked(redo, disabled=self._follow(lambda: not self._room.wall.restored)),
                linked(save, disabled=self._follow(lambda: not self._room.wall.drawings)),
            ),
        )
        made.stylesheets += [sheet("room")]
        return made

    def _shelf(self, k: int) -> Viewable:
        """Return the drawings of one class, oldest first, so that none moves under a finger."""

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

        ui = self.ui
        title = text(
            self._follow(
                lambda: _CLASS.format(CLASS_COLOURS[k], label(), count(len(cards()), "drawing"))
            )
        )
        gallery = ui.cards(
            f"Class {k + 1}", self._follow(cards), self._remove, "wrapped sketches", "room"
        )
        return ui.later(self._follow(is_wanted), column("tight", title, gallery))

    def _training_card(self, lecturer: Lecturer) -> Viewable:
        def progress() -> Markup:
            words, share, _, live_at = self._room.progress
            if live_at and not self._room.is_training:
                words = "Training stopped with the server."
            form = Markup(
                '<p class="{}">{}</p><progress aria-label="Progress" value="{:.3f}"></progress>'
            )
            return form.format("heading" if words else "muted", words or _ABOUT, share)

        def score() -> str:
            _, accuracy, held_out = self._room.trained
            return _SCORE.format(accuracy, count(held_out, "student")) if held_out else ""

        def table() -> str:
            found = Markup(self._room.progress.table)
            return found and Markup('<div class="scroll">{}</div>').format(found)

        ui, lacks_model = self.ui, self._follow(lambda: not self._room.trained.key)
        train = button("Train on the wall", lambda: spawn(self._train()), "play", "primary")
        label = self._follow(lambda: "On their phones" if self._is_out() else "Send the model")
        send = lecturer.button(label, lambda: self._room.hand_out(), "send", "accent")
        save = self.page.download(
            "Model", "model.safetensors", lambda: partial(models.file_of, self._room.trained.key)
        )
        ui.hinted(save, name="Download the model")
        return card(
            "",
            header("The class’s model"),
            linked(train, disabled=self._follow(lambda: self._room.is_training)),
            text(self._follow(progress)),
            ui.note(self._follow(score), "live small"),
            ui.note(self._follow(table), "filling"),
            row("row fill", *(linked(each, disabled=lacks_model) for each in (send, save))),
        )


@lru_cache(2 * MAX_DRAWINGS)
def _picture(text: str) -> str:
    return thumbnails.of_strokes([0.8 * path for path in strokes.fitted(text)])
