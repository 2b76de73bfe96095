// The classes that a visitor draws: a row for each under the pad, and a card for each example.

import {$, count, element} from "./dom.js"
import {notify} from "./notices.js"
import {start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"
import {decode, encode, limited} from "./strokes.js"

const SAMPLES = 60 // that an example keeps, so that a link can hold them all

const classes = () => JSON.parse(state.examples)

function change(edit, more = {}) {
  const all = classes()
  edit(all)
  update({examples: JSON.stringify(all), ...more})
}

function add(k) {
  if (!state.drawing) return notify("examples", "Draw an example on the pad first.")
  if (classes().flatMap(([, drawings]) => drawings).length >= start.most.examples) {
    return notify("examples", `The lab keeps up to ${start.most.examples} examples. Tap one to remove it.`)
  }
  change((all) => all[k][1].push(encode(limited(decode(state.drawing), SAMPLES))), {drawing: ""})
}

function row(_, k) {
  const name = element("input", {type: "text", maxLength: start.most.name, ariaLabel: `Name of class ${k + 1}`})
  name.oninput = () => change((all) => (all[k][0] = name.value))
  return element("div", {className: "row"}, name, element("span", {className: "muted"}), element("button", {onclick: () => add(k)}, "Add"))
}

function showRows() {
  const all = classes()
  if ($("classes").children.length !== all.length) $("classes").replaceChildren(...all.map(row))
  all.forEach(([name, drawings], k) => {
    const [field, tally, button] = $("classes").children[k].children
    if (field.value !== name) field.value = name
    tally.textContent = count(drawings.length, "example")
    button.ariaLabel = `Add to ${name}`
  })
  $("add-class").disabled = all.length >= start.most.classes
}

/** A button for each example, which removes it. */
export const exampleCards = () =>
  classes().flatMap(([name, drawings], k) =>
    drawings.map((drawing, place) => {
      const canvas = element("canvas")
      new Stage(canvas, (stage) => stage.lines(decode(drawing), 2, colour("text"))).look(0, 0, 0.5)
      const label = `Remove example ${place + 1} of ${name}`
      return element("button", {ariaLabel: label, title: label, onclick: () => change((all) => all[k][1].splice(place, 1))}, canvas, element("span", {}, name))
    }),
  )

$("add-class").onclick = () => change((all) => all.push(["ABCDEFGH"[all.length], []]))
watch((touched) => touched("examples") && showRows())
showRows()
