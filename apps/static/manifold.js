// The Manifold lab: the plane of codes on the left, the decoded measure in the middle, and on the
// right what a classifier makes of it and a pad for one's own digit.

import {showConfidences} from "./confidences.js"
import {refresher, unpack} from "./connection.js"
import {$, count, figure, setText} from "./dom.js"
import {takeFiles} from "./files.js"
import {clamp, makePlane} from "./manifold-plane.js"
import {backdrop, dotSize, faintLines, inRows, specks} from "./paint.js"
import {Player} from "./player.js"
import {savePicture, saveTable} from "./saving.js"
import {ask, defaults, start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"
import {decode, trace} from "./strokes.js"

const ENDS = ["from_x", "from_y", "to_x", "to_y"]
const FRAME = 2.5

let hovered = null // a code that the pointer only passes over
let cloud = null
let own = null // the visitor's digit, as the server encoded it

const code = () => hovered ?? [state.x, state.y]
const rounded = (place) => place.map((value) => +clamp(value).toFixed(3))

function choose(place, follow = false) {
  const [x, y] = rounded(place)
  hovered = null
  update({x, y, follow})
}

// The plane, and the measure at its code

const plane = makePlane({
  marks: () => ({code: code(), posterior: own, walker: player.position > 0 && walker()}),
  point(place) {
    hovered = place && rounded(place)
    plane.repaint()
    redecode()
  },
  choose,
})

const comparing = () => own && state.follow && !hovered

const decoded = new Stage($("decoded"), (stage) => {
  stage.look(0, 0, FRAME)
  backdrop(stage)
  if (comparing()) {
    if (state.plan) faintLines(stage, own.moves.map((move) => [move.subarray(0, 2), move.subarray(2, 4)]), 1, colour("muted"), 0.5)
    stage.dots(own, 2, 0.045, colour("warm"))
  }
  if (cloud) specks(stage, cloud, colour("accent"), {radius: 1.25 * dotSize(stage, cloud.length / 2)})
})

function show(answer) {
  cloud = unpack(answer.points)
  if (answer.classes.length) showConfidences(answer, "digit", "")
  else showConfidences(answer, "", "No classifier knows these clouds")
  const place = `Code (${code().map((value) => value.toFixed(2).replace("-", "−")).join(", ")})`
  setText($("decoded-caption"), comparing() ? `Yours in orange, rebuilt in blue: W₂ = ${figure(own.distance, 2)}` : `${place}, ${count(cloud.length / 2, "point")}`)
  decoded.repaint()
}

const redecode = refresher("decode", async () => {
  const [x, y] = code()
  show(await ask("decode", {state: {...state, x, y, drawing: ""}}))
})

$("sample").onclick = () => {
  const [radius, angle] = [Math.sqrt(-2 * Math.log(1 - Math.random())), 2 * Math.PI * Math.random()]
  choose([radius * Math.cos(angle), radius * Math.sin(angle)])
}
$("save-png").onclick = () => savePicture("manifold.png", plane.canvas, decoded.canvas)
$("save-csv").onclick = () => saveTable("decoded.csv", ["x,y\n", ...inRows(cloud, 2).map(([x, y]) => `${+x.toPrecision(7)},${+y.toPrecision(7)}\n`)])

// One's own digit

const pad = new Stage($("pad"), (stage) => {
  stage.look(0, 0, state.file ? FRAME : 0.5)
  if (!state.file) stage.lines(decode(state.drawing), 0.05 * stage.scale, colour("warm"))
  else if (own) stage.dots(own, 2, 0.07, colour("warm"))
})
pad.onDrag((event) => trace(pad, event, "drawing", {fresh: state.file, changes: {file: false, follow: true}}))
$("clear").onclick = () => update(defaults("drawing", "file", "follow"))

const encode = refresher("encode", async () => {
  const found = await ask("encode")
  own = found && {...found, points: unpack(found.points), weights: unpack(found.weights), moves: inRows(unpack(found.moves), 4)}
  if (own && state.follow) choose(own.code, true)
  redecode()
  for (const stage of [plane, pad]) stage.repaint()
})

takeFiles({
  sources: ["drawing"],
  axes: () => ["x", "y"],
  accept() {
    update({file: true, follow: true})
    encode() // one file after another changes no setting
  },
})

// The path between two pins

const paths = ["along", "straight"].map((id, side) => new Stage($(id), (stage) => {
  stage.look(0, 0, FRAME)
  if (player.frame) specks(stage, player.frame.rows, colour(side ? "muted" : "green"), {stride: 4, offset: 2 * side, radius: 1.7})
}))
const walker = ({time} = player.frame) => [state.from_x + time * (state.to_x - state.from_x), state.from_y + time * (state.to_y - state.from_y)]

let walking = false // meanwhile the large cloud and the classifier follow the path
const player = new Player(
  () => {
    if (player.playing || walking) {
      hovered = player.playing ? rounded(walker()) : null
      redecode()
    }
    walking = player.playing
    for (const stage of [plane, ...paths]) stage.repaint()
  },
  {clock: (time) => time.toFixed(2)},
)

let playNext = false
const fetchPath = refresher("path", async () => {
  const path = await ask("path")
  player.load(path)
  paths.forEach(({canvas}, k) => setText($(`${canvas.id}-length`), path ? `moves ${figure(path.lengths[k], 2)}` : ""))
  if (playNext) player.toggle()
})
for (const end of ["from", "to"]) {
  $(`pin-${end}`).onclick = () => {
    playNext = true
    update({[`${end}_x`]: state.x, [`${end}_y`]: state.y})
  }
}

// The rest of the page follows the state.

function follow(touched) {
  if (touched("drawing", "file") || (touched("points") && own)) encode()
  if (touched("x", "y", "points", "follow")) redecode()
  if (touched(...ENDS)) fetchPath()
  setText($("pad-hint"), state.drawing || state.file ? "" : "Draw a digit")
  const pinned = ENDS.every((name) => state[name] !== null)
  setText($("path-hint"), pinned ? "" : "Pin two codes")
  for (const stage of [plane, decoded, pad]) stage.repaint()
}

watch(follow)
follow(() => false)
show(start.decoded)
player.load(null)
if (state.drawing) encode()
if (ENDS.every((name) => state[name] !== null)) fetchPath()
