// The Theory lab: a cloud to draw, tap and drag on the left, and what an experiment makes of it.

import {refresher} from "./connection.js"
import {$, pause, setText} from "./dom.js"
import {undoable} from "./history.js"
import {ask, defaults, start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"
import {decode, encode, gap, trace} from "./strokes.js"
import {handlesOf, showReadings, TOPICS} from "./theory-topics.js"

const TAP = 6 // pixels that a tap may slip
const HINTS = {
  inside: "Tap a point. Drag to draw your own",
  measures: "Drag the orange outlier, or draw your own",
  distance: "Drag a point. Tap to add or remove one",
}

const remember = undoable(["drawing", "first", "second"])
const reach = () => (state.topic === "measures" ? 0.85 : 0.53) // an outlier needs room
const within = (place) => place.map((value) => +Math.max(-reach(), Math.min(reach(), value)).toFixed(3))

let result = start.result
let curve = null
let drawing = false
let grabbed = 0 // the handle that the arrow keys move

const stages = ["input", "output"].map((side) => new Stage($(side), (stage) => {
  stage.look(0, 0, 1.06 * reach())
  const ready = result.topic === state.topic && (result.cloud || state.topic === "distance")
  if (ready) TOPICS[state.topic][side](stage, result, curve)
  if (side === "input" && drawing) stage.lines(decode(state.drawing), 3, colour("accent"))
}))
const [input] = stages

function show() {
  for (const stage of stages) stage.repaint()
  if (result.topic === state.topic) showReadings(result, curve)
}

const experiment = refresher("experiment", async () => {
  result = await ask("experiment")
  show()
})
const chart = refresher("curve", async () => {
  do await pause(120) // a drag's quick answers go first
  while (drawing)
  const {topic} = state
  const found = await ask("curve")
  if (topic === state.topic) curve = found
  show()
})

// The pointer and the arrow keys

const stored = (name, places) => ({[name]: encode(places.map((place) => [place]))})

/** What can be dragged: each has its `place`, and gives the settings for being `moved` or `removed`. */
function grabs() {
  if (state.topic !== "distance") return TOPICS[state.topic].grabs()
  return ["first", "second"].flatMap((name) =>
    handlesOf(name).map((place, k, all) => ({place, moved: (to) => stored(name, all.with(k, to)), removed: () => stored(name, all.toSpliced(k, 1))})),
  )
}

function tap(place) {
  if (state.topic === "inside") return update({at_x: place[0], at_y: place[1]})
  if (state.topic !== "distance") return
  const name = document.querySelector('[name="adding"]:checked').value
  if (handlesOf(name).length >= start.maxHandles) return
  remember()
  update(stored(name, [...handlesOf(name), place]))
}

input.onDrag((first) => {
  const near = ({place}) => gap(place, input.place(first)) * input.scale < (first.pointerType === "mouse" ? 16 : 26)
  const grab = grabs().find(near)
  grabbed = Math.max(0, grabs().findIndex(near))
  let drag = null
  const begin = () => {
    if (grab?.removed || (!grab && state.topic !== "distance")) remember()
    if (grab) return {move: (event) => update(grab.moved(within(input.place(event))))}
    drawing = state.topic !== "distance"
    return drawing ? trace(input, first, "drawing") : {move() {}}
  }
  return {
    move(event) {
      if (drag || Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) > TAP) (drag ??= begin()).move(event)
    },
    end() {
      drawing = false
      if (!drag && grab?.removed) {
        remember()
        update(grab.removed())
      } else if (!drag && !grab) tap(within(input.place(first)))
      input.repaint()
    },
  }
})
input.onArrows(([right, up]) => {
  const moved = ([x, y]) => within([x + 0.03 * right, y + 0.03 * up])
  const grab = grabs()[grabbed] ?? grabs()[0]
  if (grab) update(grab.moved(moved(grab.place)))
  else tap(moved([state.at_x, state.at_y]))
})
input.canvas.addEventListener("keydown", ({key}) => key === "Enter" && (grabbed = (grabbed + 1) % (grabs().length || 1)))

function replace(changes) {
  remember()
  update(changes)
}
$("clear").onclick = () => replace(state.topic === "distance" ? {first: "", second: ""} : {drawing: ""})
$("example").onclick = () => replace(state.topic === "distance" ? defaults("first", "second") : defaults("drawing"))
$("reseed").onclick = () => update({seed: (state.seed + 1) % 1e6})

// The rest of the page follows the state.

const showHint = () => setText($("hint"), HINTS[state.topic] ?? "Drag to draw your own")

watch((touched) => {
  if (touched("topic", "network", "seed")) curve = null
  if (touched("topic", "drawing", "first", "second", "network", "seed")) chart()
  experiment()
  showHint()
  input.repaint()
})
showHint()
show()
chart()
