// The Classify lab: the input on the left, the network's cloud in the middle, its answer on the right.

import {cloudButton} from "./cards.js"
import {showConfidences} from "./confidences.js"
import {refresher, unpack} from "./connection.js"
import {$, count, setText} from "./dom.js"
import {takeFiles} from "./files.js"
import {undoable} from "./history.js"
import {offerMistakes} from "./mistakes.js"
import {ask, defaults, start, state, update, watch} from "./session.js"
import {isDrawing, sketchOn, takePen} from "./sketch.js"
import {blend, colour, Stage} from "./stage.js"

const solid = () => state.model === "shapes"
const remember = undoable(["model", "example", "drawing", "erased", "shape", "item", "file", "up"])

/** The server's last answer, unpacked. */
let shown = {}

// The two stages

const spacing = (cloud, most) => most * Math.min(1, Math.sqrt((shown.dimension === 3 ? 1024 : 220) / cloud.weights.length))

const input = new Stage($("input"), (stage) => {
  stage.look(0, 0, solid() ? 1.12 : 0.5)
  if (shown.source && shown.dimension === (solid() ? 3 : 2) && (solid() || !isDrawing())) {
    stage.dots(shown.source, shown.dimension, spacing(shown.source, solid() ? 0.015 : 0.0155), colour("text"))
  }
  if (!solid()) paintSketch()
})
const paintSketch = sketchOn(input, remember)

const network = new Stage($("cloud"), (stage) => {
  const {cloud, dimension, effect} = shown
  stage.look(0, 0, Math.max(2.6, 1.12 * (cloud?.reach ?? 0)))
  if (dimension === 2) {
    const far = 4 * stage.view.halfWidth
    stage.lines([[[-far, 0], [far, 0]], [[0, -far], [0, far]]], 1, colour("line"))
    stage.ring(0, 0, 1, colour("line"))
  }
  if (!cloud) return
  const byEffect = (i) => blend("neutral", effect[i] < 0 ? "warm" : "accent", Math.abs(effect[i]))
  stage.dots(cloud, dimension, spacing(cloud, dimension === 3 ? 0.036 : 0.068), effect ? byEffect : colour("accent"))
})
network.camera = input.camera
input.makeTurnable()
network.makeTurnable()

// Answers

function show(answer) {
  const numbers = (cloud) => cloud && {points: unpack(cloud.points), weights: unpack(cloud.weights)}
  const {dimension} = answer
  shown = {dimension, source: numbers(answer.source), cloud: numbers(answer.cloud), effect: answer.effect && relative(unpack(answer.effect))}
  if (shown.cloud) {
    const {points, weights} = shown.cloud
    const extent = (i) => (dimension === 3 ? Math.hypot(...points.subarray(3 * i, 3 * i + 3)) : Math.max(...points.subarray(2 * i, 2 * i + 2).map(Math.abs)))
    shown.cloud.reach = weights.reduce((most, _, i) => Math.max(most, extent(i)), 0)
  }
  const label = showConfidences(answer, state.trained ? "class it knows" : dimension === 3 ? "shape it knows" : "digit", "Nothing to read yet")
  setText($("input-caption"), answer.source?.caption ?? "")
  setText($("cloud-caption"), shown.cloud ? `${count(shown.cloud.weights.length, "weighted point")}, centred and scaled` : "")
  setText($("legend-for"), `for “${label}”`)
  $("legend").hidden = !shown.effect
  input.repaint()
  network.repaint()
}

/** From −1 to 1, with the strongest twentieth at full colour. */
function relative(effects) {
  const strong = effects.map(Math.abs).sort()[Math.floor(0.95 * effects.length)] || 1
  return effects.map((effect) => Math.max(-1, Math.min(1, effect / strong)))
}

const refresh = refresher("answer", async () => show(await ask("answer")))

// Examples and files

function pick(changes) {
  remember()
  takePen()
  update({...defaults("erased", "file", "up"), ...changes})
}
function switchTo(model) {
  remember()
  update({model, file: false})
}
const openExample = (example) => pick({example, drawing: null})

const digitButtons = start.cards.digits.map(({example, label, points}) =>
  cloudButton({points, dimension: 2, label: `Example ${label}`, onclick: () => openExample(example)}),
)
const shapeButtons = start.cards.shapes.map(({shape, points}) =>
  cloudButton({points, dimension: 3, label: `Example ${shape}`, caption: shape, onclick: () => pick({shape, item: null})}),
)
$("digits").prepend(...digitButtons)
$("shapes").append(...shapeButtons)
$("random").onclick = () => openExample(Math.floor(Math.random() * start.cards.digitCount))
$("clear").onclick = () => pick({drawing: ""})
offerMistakes(openExample)

const local = start.cards.local
if (local) {
  $("local").hidden = false
  $("local-class").append(...local.classes.map((name, k) => new Option(name, local.starts[k])))
  $("local-class").onchange = (event) => pick({item: Number(event.target.value)})
  $("local-next").onclick = () => pick({item: ((state.item ?? -1) + 1) % local.count})
  $("local-previous").onclick = () => pick({item: ((state.item ?? 0) + local.count - 1) % local.count})
}

takeFiles({
  sources: ["drawing", "example", "shape", "item", "model"],
  axes: () => (solid() ? ["x", "y", "z"] : ["x", "y"]),
  accept({drawing}) {
    pick(drawing === undefined ? {file: true, up: state.file ? state.up : "z"} : {drawing})
    refresh() // one file after another changes no setting
  },
  remedy: ({suits}, retry) => suits && {
    label: `Open it with ${suits}`,
    run() {
      switchTo(suits)
      retry()
    },
  },
})

// The rest of the page follows the state.

$("reseed").onclick = () => update({seed: (state.seed + 1) % 1e6})
$("reset").onclick = () => update(defaults("thin", "jitter", "rotate", "outliers", "seed"))
// On the way down, so that the model never changes while the other model's file is still in use.
addEventListener("input", ({target}) => target.name === "model" && switchTo(target.value), {capture: true})

function follow() {
  document.body.dataset.mode = state.model
  for (const {canvas} of [input, network]) {
    canvas.tabIndex = solid() ? 0 : -1
    if (solid()) canvas.dataset.drag = "turn"
    else if (canvas === input.canvas) canvas.dataset.drag = "draw"
    else delete canvas.dataset.drag
  }
  input.canvas.ariaLabel = solid() ? "The shape; drag or use the arrow keys to turn it" : "Drawing canvas"
  const hint = isDrawing() ? (state.drawing ? "" : "Draw here, at any size") : "Draw here to start your own"
  setText($("input-hint"), solid() ? "Drag to turn" : hint)
  setText($("seed"), `seed ${state.seed}`)
  $("brush").disabled = !isDrawing()

  const example = !state.file && state.drawing === null
  start.cards.digits.forEach((card, k) => (digitButtons[k].ariaPressed = String(example && card.example === state.example)))
  const built = !state.file && state.item === null
  start.cards.shapes.forEach((card, k) => (shapeButtons[k].ariaPressed = String(built && card.shape === state.shape)))
  if (local) $("local-class").value = state.item === null ? "" : local.starts.findLast((first) => first <= state.item)
  input.repaint()
}

watch(follow)
watch(refresh)
follow()
show(start.answer)
