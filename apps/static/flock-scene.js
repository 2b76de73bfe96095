// Painting flocks and aiming them. A flock is {path, velocity, spread}; the link's form of a scene
// is described in sdnlab/lab/flock_scenes.py.

import {notify} from "./notices.js"
import {start, state, update} from "./session.js"
import {colour} from "./stage.js"
import {decode, encode, gap, limited} from "./strokes.js"

/** An arrow reaches where its flock would be after this long, if nothing steered it. */
const ARROW_TIME = 28

const scaled = (path, factor) => path.map(([x, y]) => [factor * x, factor * y])

function flocks() {
  if (state.file) return []
  if (state.flocks === null) return structuredClone(start.presets[state.preset])
  const aims = state.aims ? state.aims.split("_").map(Number) : []
  return decode(state.flocks).slice(0, start.maxFlocks).map((path, k) => ({
    path: scaled(path, start.unit),
    velocity: [aims[3 * k] ?? 0, aims[3 * k + 1] ?? 0],
    spread: aims[3 * k + 2] ?? 1,
  }))
}

function store(scene) {
  update({
    file: false,
    flocks: encode(limited(scene.map(({path}) => scaled(path, 1 / start.unit)), start.maxSamples)),
    aims: scene.flatMap(({velocity, spread}) => [...velocity, spread].map((value) => +value.toFixed(4))).join("_"),
  })
}

const mean = (points) => [0, 1].map((k) => points.reduce((sum, point) => sum + point[k], 0) / points.length)
const tip = ({path, velocity}) => mean(path).map((value, k) => value + ARROW_TIME * velocity[k])

/** Where the arrows end, for the camera to keep in view. */
export const tips = () => flocks().map(tip)

function aim(flock, target, most) {
  const from = mean(flock.path)
  const time = Math.max(ARROW_TIME, gap(from, target) / most)
  flock.velocity = target.map((value, k) => (value - from[k]) / time)
}

/** `editable()` may refuse a drag. `busy(true or false)` brackets one. */
export function editOn(stage, {editable, remember, busy}) {
  const grabbed = (scene, event) =>
    scene.findLast((flock) => gap(tip(flock), stage.place(event)) * stage.scale < (event.pointerType === "mouse" ? 18 : 30))

  stage.onDrag((event) => {
    if (!editable()) return
    const scene = flocks()
    let flock = grabbed(scene, event)
    if (!flock && scene.length >= start.maxFlocks) {
      return notify("scene", `A scene holds up to ${start.maxFlocks} flocks. Undo or clear to paint others.`)
    }
    remember()
    busy(true)
    let change = (place) => aim(flock, place, start.maxSpeed)
    if (!flock) {
      const target = scene.length ? mean(scene.map(({path}) => mean(path))) : [0, 0]
      scene.push((flock = {path: [], spread: state.brush}))
      change = (place) => {
        if (flock.path.length && gap(place, flock.path.at(-1)) < 0.15) return
        flock.path.push(place)
        aim(flock, target, 0.1)
      }
      change(stage.place(event))
      store(scene)
    }
    return {
      move(next) {
        change(stage.place(next))
        store(scene)
      },
      end: () => busy(false),
    }
  })
  stage.canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) stage.canvas.style.cursor = grabbed(flocks(), event) ? "grab" : ""
  })
}

export function paintArrows(stage) {
  const {context} = stage
  for (const flock of flocks()) {
    const [from, to] = [mean(flock.path), tip(flock)]
    stage.lines([[from, to]], 6, colour("stage"))
    stage.lines([[from, to]], 2.5, colour("text"))
    context.save()
    context.translate(stage.left(to[0]), stage.top(to[1]))
    context.rotate(-Math.atan2(flock.velocity[1], flock.velocity[0]))
    Object.assign(context, {fillStyle: colour("card"), strokeStyle: colour("text"), lineWidth: 2})
    const handle = new Path2D("M-12 0a12 12 0 1 0 24 0a12 12 0 1 0 -24 0")
    context.fill(handle)
    context.stroke(handle)
    context.stroke(new Path2D("M-6 0H6M1.5 -4.5L6 0L1.5 4.5"))
    context.restore()
  }
}
