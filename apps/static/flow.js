// The Flow lab: clouds are drawn or loaded, an energy is chosen, and the player runs the descent.

import {newestOnly, pack, refresher} from "./connection.js"
import {$, figure, pause, setText} from "./dom.js"
import {takeFiles} from "./files.js"
import {showDistances, showEnergy, showFormulas, showLearnt} from "./flow-readings.js"
import {paintFlow, unpackScene} from "./flow-view.js"
import {undoable} from "./history.js"
import {specks} from "./paint.js"
import {forServer, Player} from "./player.js"
import {offerVideo, savePicture, saveTable} from "./saving.js"
import {ask, defaults, rebind, start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"
import {trace} from "./strokes.js"

const TERMS = [...start.terms, ...start.terms.map((name) => `${name}_b`)]
const SOURCE = ["mode", "preset", "source", "file", "points", "seed", "compare", "interaction"]
const TARGET = ["target", "target_file"]

const remember = undoable(["preset", "source", "file", "points", "compare", ...TARGET, ...TERMS])
const learnt = () => state.mode === "learnt"
const picked = (name) => document.querySelector(`[name="${name}"]:checked`).value
const matches = (side) => state[side ? "match_b" : "match"] !== "none"

let scene = unpackScene(start.scene)
let sprayed = [] // x, y of the points painted into this run
let outdated = false // something changed in flight, so the run from the start would now be another

// The stages

const waitingSpray = (frame) => Float32Array.from(sprayed.slice(frame.marks.length - player.frames[0].marks.length))

const stages = ["left", "right"].map((id, side) => {
  const stage = new Stage($(id), () => {
    paintFlow(stage, scene, player, side, {...state, target: matches(side)})
    if (player.frame && !learnt()) specks(stage, waitingSpray(player.frame), colour("green"), {radius: 2, alpha: 0.5})
  })
  stage.onDrag((event) => {
    if (learnt()) return
    const tool = picked("tool")
    if (tool === "source" && player.position > 0) return spray(stage, event)
    remember()
    const changes = tool === "source" ? {file: false} : {target_file: false, match: matches(0) ? state.match : "sinkhorn"}
    return trace(stage, event, tool, {unit: start.unit, fresh: state[tool === "source" ? "file" : "target_file"], changes})
  })
  return stage
})
const repaint = () => stages.forEach((stage) => stage.repaint())

/** Adds mass under the pointer, which joins the flow a few times a second. */
function spray(stage, first) {
  const scatter = () => 0.12 * (Math.random() + Math.random() - 1)
  const move = (event) => {
    if (sprayed.length >= 2 * start.maxPainted) return
    for (let k = 0; k < 2; k++) sprayed.push(...stage.place(event).map((value) => value + scatter()))
    repaint()
  }
  const timer = setInterval(steer, 500)
  move(first)
  return {
    move,
    end() {
      clearInterval(timer)
      steer()
    },
  }
}

// The run

const player = new Player(
  () => {
    const {frame, playing, finished, position} = player
    if (outdated && position === 0) return restart(playing)
    repaint()
    showEnergy(player)
    const paused = position === 0 ? "Ready: press Play" : "Paused"
    setText($("progress"), !frame ? "Draw a source" : finished ? player.end.text : playing ? "Flowing" : paused)
    showHint()
    stopFilming()
    measure()
  },
  {clock: (time) => figure(time), request: (last) => ({time: last.time, painted: pack(waitingSpray(last))})},
)
const stopFilming = offerVideo("flow", stages[0].canvas, player, () => (outdated = false))

function showHint() {
  const adding = picked("tool") === "source" && player.position > 0
  const drawing = adding ? "Drag to paint in more mass" : `Drag to draw the ${picked("tool")}`
  setText($("hint"), learnt() ? "Dark: the flow. Colours: the snapshots, from blue (first) to orange (last)" : drawing)
}

/** The flow goes on from where it is, under the settings as they are now. */
function steer() {
  const wasAtRest = player.finished
  outdated = player.position > 0
  player.invalidate()
  if (wasAtRest) player.toggle()
}

let anew = null // without it, only the target and the landscape are renewed, and the flow goes on
const fetchScene = refresher("scene", async () => {
  const asked = anew
  anew = null
  const found = await ask("scene")
  scene = unpackScene(found)
  if (asked) begin(found)
  if (asked?.play) player.toggle()
  measured = null
  measure()
  repaint()
})

function restart(play = false) {
  anew = {play}
  outdated = false
  player.seek(0)
  fetchScene()
}

function begin(found) {
  sprayed = []
  first = measured = null
  player.load(found)
  if (found.snapshots) showLearnt(scene)
}

const renewLayers = refresher("scene", async () => {
  const {frame} = player
  if (!frame || learnt()) return
  const {sides} = await ask("still", forServer(frame))
  frame.sides = sides
  showEnergy(player)
  repaint()
})

// The distance to the target

let first = null
let measured = null
const measure = newestOnly(async () => {
  const {glanced: frame, frames, playing} = player
  if (learnt() || frame === measured) return
  if (!frame || !scene.target) return showDistances("", [])
  if (playing && !frame.step) return
  measured = frame
  const distances = (frame) => ask("distances", forServer(frame)).catch(() => [])
  first ??= (await distances(frames[0]))[0]
  const now = frame.step ? await distances(frame) : frame.sides.map(() => first)
  const names = now.length > 1 ? ["Left", "Right"] : ["Now"]
  if (!learnt() && first !== undefined && first !== null) showDistances("Distance W₂ to the target", [["At first", first], ...now.map((value, k) => [names[k], value, true])])
  if (playing) await pause(400)
})

// Presets, files and exports

for (const button of $("presets").children) {
  button.onclick = () => {
    remember()
    update({...defaults("source", "file", "compare", ...TARGET, ...TERMS), ...start.bundles[button.value], preset: button.value})
    restart()
  }
}
$("clear").onclick = () => {
  remember()
  update({source: "", target: "", file: false, target_file: false})
  document.querySelector('[name="tool"][value="source"]').click()
}

takeFiles({
  sources: [...SOURCE, ...TARGET],
  axes: () => ["x", "y"],
  more: () => ({side: picked("tool") === "target" ? 1 : -1}),
  inUse: ({side = 0} = {}) => (side <= 0 && state.file) || (side >= 0 && state.target_file),
  accept(_, {side}) {
    remember()
    update({mode: "watch", ...(side > 0 ? {target_file: true, match: matches(0) ? state.match : "sinkhorn"} : {file: true})})
    restart() // one file after another changes no setting
  },
})

$("save-png").onclick = () => savePicture("flow.png", ...stages.map(({canvas}) => canvas))
$("save-csv").onclick = () => {
  const {rows, marks, sides} = player.frame ?? {rows: [], marks: [], sides: [0]}
  const width = 2 * sides.length
  const line = (_, i) => `${[...rows.slice(width * i, width * (i + 1)), marks[2 * i]].map((value) => +value.toPrecision(7))}\n`
  saveTable("flow.csv", [width > 2 ? "x,y,right_x,right_y,weight\n" : "x,y,weight\n", ...Array.from({length: marks.length / 2}, line)])
}

// The rest of the page follows the state.

function bindSide() {
  rebind($("terms"), state.compare && picked("side") === "right" ? "_b" : "")
}
$("sides").oninput = bindSide
$("tools").oninput = showHint

/** The right side starts as the left, but for the other distance if there is one. */
$("compare").addEventListener("change", () => {
  if (!state.compare) return
  const copied = Object.fromEntries(start.terms.map((name) => [`${name}_b`, state[name]]))
  update({...copied, match_b: {sinkhorn: "energy", energy: "sinkhorn"}[state.match] ?? "none"})
  document.querySelector('[name="side"][value="right"]').click()
})

function follow(touched) {
  const atStart = player.position === 0 && !player.playing
  if (touched(...SOURCE) || (atStart && touched(...TERMS, ...TARGET))) restart((player.playing || Boolean(anew?.play)) && !touched("mode", "preset", "source", "file"))
  else if (touched(...TERMS, ...TARGET)) {
    if (touched(...TARGET, "match", "match_b", "potential", "potential_b")) fetchScene()
    first = measured = null
    steer()
    if (!player.playing) renewLayers()
  } else if (touched("field", "plan") && !learnt()) {
    if (!player.finished) player.invalidate()
    if (!player.playing) renewLayers()
  }
  const own = state.file || state.source !== null
  for (const button of $("presets").children) button.ariaPressed = String(!own && button.value === state.preset)
  $("right").parentElement.hidden = learnt() || !state.compare
  bindSide()
  showFormulas()
  repaint()
}

watch(follow)
follow(() => false)
begin(start.scene)
