// The Flock lab: a scene is painted, the network's limit appears, and the player flies the birds into it.

import {overTime, plot} from "./charts.js"
import {newestOnly, refresher, unpack} from "./connection.js"
import {$, pause, setText} from "./dom.js"
import {takeFiles} from "./files.js"
import {editOn, paintArrows, tips} from "./flock-scene.js"
import {Ghost, paintBirds, paintGround, paintTrails} from "./flock-sky.js"
import {undoable} from "./history.js"
import {bounds} from "./paint.js"
import {forServer, Player} from "./player.js"
import {offerVideo, savePicture, saveTable} from "./saving.js"
import {ask, defaults, start, state, update, watch} from "./session.js"
import {Stage} from "./stage.js"

const SCENE = ["preset", "flocks", "aims", "file", "seed"]
const DYNAMICS = ["kernel", "coupling", "reach", "exponent"]

const remember = undoable(SCENE)
const asInThePaper = () => DYNAMICS.every((name) => state[name] === start.defaults[name])

let scene = null // the server's account of the first frame
let ghost = null
let dragging = false
let steeredAt = Infinity // the first frame after which the dynamics were changed in flight
let outdated = false // a slider moved in flight, so the run from the start would now be another

// The sky

const sky = new Stage($("sky"), (stage) => {
  const {frames, frame, index, position} = player
  const next = frames[index + 1]?.rows.length === frame?.rows.length ? frames[index + 1] : null
  const share = next ? position - index : 0
  const rows = share ? frame.rows.map((value, k) => value + share * (next.rows[k] - value)) : frame?.rows
  const time = share ? frame.time + share * (next.time - frame.time) : frame?.time
  const drift = frame ? [time * frames[0].vx, time * frames[0].vy] : [0, 0]
  if (!dragging) frameShot(stage, rows, drift)
  paintGround(stage)
  if (ghost && state.ghost) ghost.paint(stage, drift)
  if (frame && state.trails) paintTrails(stage, frames, index, rows)
  if (frame) paintBirds(stage, rows, frame.marks)
  if (position === 0) paintArrows(stage)
})

let zoom = null
/** Travels with the mean velocity, and widens gently to hold the birds, the arrows and the ghost. */
function frameShot(stage, rows, [dx, dy]) {
  const half = state.file ? [1, 1] : [9.5, 6]
  const include = (x, y, most = Infinity) => [x, y].forEach((value, k) => (half[k] = Math.max(half[k], Math.min(most, 1.1 * Math.abs(value)))))
  const includeBox = (box, x, y, most) => [0, 2].forEach((k) => include(box[k] - x, box[k + 1] - y, most))
  if (rows) includeBox(bounds(rows, 4), dx, dy)
  if (player.position === 0) for (const [x, y] of tips()) include(x, y)
  if (ghost && state.ghost) includeBox(ghost.box, 0, 0, 2.5 * Math.max(...half))
  zoom = half.map((value, k) => (zoom ? zoom[k] * (value / zoom[k]) ** 0.25 : value))
  if (half.some((value, k) => Math.abs(value / zoom[k] - 1) > 0.003)) stage.repaint()
  stage.look(dx, dy, ...zoom)
}

editOn(sky, {
  remember,
  editable() {
    const atStart = player.position === 0
    player.seek(0)
    return atStart
  },
  busy(now) {
    dragging = now
    sky.repaint()
  },
})

// The run

const player = new Player(() => {
  const {frame, frames, index, playing, finished, position} = player
  if (outdated && position === 0) return restartScene(playing)
  sky.repaint()
  const past = frames.slice(0, index + 1)
  for (const [name, ...keys] of [["spread", "spread"], ["mean", "vx", "vy"], ["diameter", "diameter"]]) {
    plot(name, overTime(past, ...keys), {x: [0, 100], y: name === "mean" ? [-0.05, 0.05] : [0]})
  }
  const number = (value) => (Math.abs(value) < 5e-4 ? "0" : value.toPrecision(3).replace("-", "−"))
  setText($("spread-now"), frame ? number(frame.spread) : "")
  setText($("mean-now"), frame ? `x ─ ${number(frame.vx)}   y ┄ ${number(frame.vy)}` : "")
  setText($("diameter-now"), frame ? number(frame.diameter) : "")
  const paused = position === 0 ? "Ready: press Play" : "Paused"
  setText($("progress"), !frame ? "No birds yet" : finished ? player.end.text : playing ? "Flying" : paused)
  const editing = frame && !state.file ? "Drag an arrow to aim a flock, or drag elsewhere to paint one" : "Drag to paint a flock"
  setText($("hint"), position === 0 ? editing : playing ? "" : "Tap the sky to go back to the start")
  $("key").hidden = !(ghost && state.ghost)

  const doubt = !asInThePaper() || index > steeredAt ? "it knows only the dynamics of the paper’s figures" : scene?.doubt
  setText($("doubt"), frame && doubt ? `Outside what the network learnt: ${doubt}.` : "")
  stopFilming()
  rescore()
})
const stopFilming = offerVideo("flock", sky.canvas, player, () => (outdated = false)) // the run as it was flown

function begin(found) {
  scene = found
  ghost = scene && new Ghost(unpack(scene.ghost), unpack(scene.tags))
  steeredAt = Infinity
  player.load(scene)
}

/** Without a `restart`, only the prediction is renewed, and the birds fly on. */
let restart = null
const fetchScene = refresher("scene", async () => {
  const anew = restart
  restart = null
  const found = await ask("scene")
  if (anew || !found) begin(found)
  else [scene, ghost] = [found, new Ghost(unpack(found.ghost), unpack(found.tags))]
  if (anew?.play) player.toggle()
  sky.repaint()
})

function restartScene(play = false) {
  restart = {play}
  outdated = false
  player.seek(0)
  fetchScene()
}

// The score

let scored = null
const rescore = newestOnly(async () => {
  const {glanced: frame, playing, finished, end} = player
  if (frame && frame === scored?.frame && playing === scored.playing) return
  scored = {frame, playing}
  const whole = !playing || frame.rows.length <= 4 * start.glanced
  const score = frame?.step ? await ask("score", {...forServer(frame), ...(whole ? {} : {most: start.glanced})}).catch(() => null) : null
  const from = finished && end.fate === "flocked" ? "the flock’s limit" : whole ? "the flock now" : `${start.glanced} birds now`
  setText($("score-title"), score ? `Distance W₂ to ${from}` : "Play to measure the distance W₂")
  const values = score ? [score.prediction, score.baseline] : []
  for (const [k, item] of [...$("scores").children].entries()) {
    item.children[1].firstChild.style.transform = `scaleX(${values[k] / Math.max(...values) || 0})`
    setText(item.children[2], score ? values[k].toFixed(2) : "")
  }
  if (playing) await pause(400)
})

// Scenes, files and exports

function pick(changes) {
  remember()
  update({...defaults("aims", "file"), ...changes})
  player.seek(0)
}
for (const button of $("presets").children) button.onclick = () => pick({preset: button.value, flocks: null})
$("clear").onclick = () => pick({flocks: ""})
$("paper").onclick = () => update(defaults("birds", ...DYNAMICS))

takeFiles({
  sources: SCENE,
  axes: () => ["x", "y", "vx", "vy"],
  accept() {
    pick({file: true})
    restartScene() // one file after another changes no setting
  },
})

$("save-png").onclick = () => savePicture("flock.png", sky.canvas)
$("save-csv").onclick = () => {
  const lines = ({time, rows, marks}) => {
    let text = ""
    for (let i = 0; i < rows.length / 4; i++) {
      const [x, y, vx, vy, weight] = [...rows.subarray(4 * i, 4 * i + 4), marks[2 * i]].map((value) => +value.toPrecision(7))
      text += `${+time.toFixed(3)},${i},${marks[2 * i + 1]},${x + scene.origin[0]},${y + scene.origin[1]},${vx},${vy},${weight}\n`
    }
    return text
  }
  saveTable("flock.csv", ["time,id,group,x,y,vx,vy,weight\n", ...player.frames.slice(0, player.index + 1).map(lines)])
}

// The rest of the page follows the state.

function follow(touched) {
  if (touched(...SCENE) || (touched("birds") && player.position === 0 && !player.playing)) restartScene()
  else if (touched("birds", ...DYNAMICS)) {
    if (touched("birds")) fetchScene()
    if (touched(...DYNAMICS)) steeredAt = player.index ? Math.min(steeredAt, player.index) : Infinity
    outdated = player.position > 0
    player.invalidate()
  }
  for (const button of $("presets").children) button.ariaPressed = String(!state.file && state.flocks === null && button.value === state.preset)
  $("birds").disabled = state.file
  sky.repaint()
}

watch(follow)
follow(() => false)
begin(start.scene)
