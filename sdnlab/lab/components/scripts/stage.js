// The Stage: it paints the layers that Python sends, and sends back what the pointer does.

import {beforePress, component, descendants, element, labAround, setText, sharedBy} from "sdnlab/component"
import {filmOf} from "sdnlab/film"
import {PAINTERS, Surface} from "sdnlab/paint"
import {takePointer} from "sdnlab/pointer"

const HEAVY = 5500 // points of a layer that is kept as a picture until the view changes
const MOST_ASKED = 4 // messages under way

const isRadio = (node) => node instanceof HTMLInputElement && node.type === "radio"
const nameOf = (radio) => `${radio.value} ${radio.closest("label")?.textContent}`

/** @param {Setting} setting */
export function build({model, document: owner, root, signal, ask, listen}) {
  const canvas = element("canvas", {role: "img", ariaLabel: model.label})
  const [hint, caption] = ["hint", "caption"].map((className) => element("p", {className}))
  const surface = new Surface(canvas, repaint)
  const film = filmOf(owner, model.film)
  /** @type {Fields} */
  const shown = {layers: []}
  /** Gestures that Python has not answered yet. Their ink is painted here meanwhile. */
  const unanswered = []
  /** These radio buttons were pressed since the last stroke. If a lost connection dropped them, an eraser would draw. */
  const chosen = []
  let inked = null // where the answered ink ends, if its stroke goes on
  let [asked, messages] = [0, 0] // how many of those are under way, and in how many messages
  let [rest, restFrom, timer] = [0, 0, null]
  let request = null
  let zoom = null

  function look() {
    const [x, y, ...half] = shown.view
    const followed = shown.follows && film.field(shown.follows, true)
    if (!shown.follows) return (surface.view = shown.view)
    if (pointer.drag) return
    const wanted = half.map((least, k) => Math.max(least, followed?.[k + 2] ?? 0))
    zoom = wanted.map((value, k) => (zoom ? zoom[k] * (value / zoom[k]) ** 0.25 : value))
    if (wanted.some((value, k) => Math.abs(value / zoom[k] - 1) > 0.003)) repaint()
    surface.view = [followed?.[0] ?? x, followed?.[1] ?? y, ...zoom]
  }

  /** A field that names one of the frame's takes its value from there. */
  function paintLayer(layer) {
    const fields = {...layer}
    for (const [field, name] of Object.entries(layer.names)) fields[field] = film.field(name, field !== "shades")
    if (Object.keys(layer.names).some((field) => !fields[field]) || fields.points?.length === 0) return
    surface.context.globalAlpha = layer.alpha
    PAINTERS[layer.kind](surface, fields, film)
    surface.context.globalAlpha = 1
  }

  function paintKept(layer) {
    const {context} = surface
    const wanted = [canvas.width, canvas.height, surface.view, surface.camera, surface.colour("text")].join()
    if (layer.keptFor !== wanted) {
      Object.assign(layer, {keptFor: wanted, kept: element("canvas", {width: canvas.width, height: canvas.height})})
      surface.context = layer.kept.getContext("2d")
      surface.context.setTransform(context.getTransform())
      paintLayer(layer)
      surface.context = context
    }
    context.drawImage(layer.kept, 0, 0, surface.width, surface.height)
  }

  function paintPen() {
    const paths = inked ? [[...inked]] : []
    for (const [kind, x, y] of unanswered) {
      if (kind === "down") paths.push([x, y])
      if (kind === "move") paths.at(-1)?.push(x, y)
    }
    if (shown.pen) paintLayer({...shown.pen, paths})
    if (!shown.ring || !pointer.place) return
    const points = Object.assign(Float32Array.from(pointer.place), {shape: [1, 2]})
    paintLayer({...shown.ring, points})
  }

  function paint() {
    const {context, width, height} = surface
    if (!width || !height || !shown.view) return
    const size = {width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio)}
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size)
    context.setTransform(size.width / width, 0, 0, size.height / height, 0, 0)
    Object.assign(context, {lineCap: "round", lineJoin: "round", fillStyle: surface.colour("stage")}).fillRect(0, 0, width, height)
    look()
    for (const layer of shown.layers) (layer.kind === "Points" && layer.points?.shape?.[0] > HEAVY ? paintKept : paintLayer)(layer)
    paintPen()
  }

  function repaint() {
    request ??= requestAnimationFrame(() => {
      request = null
      paint()
    })
  }

  /** One message is under way at a time, and in a full class Python asks for a rest between two. A lift waits for neither. */
  async function send(lifted = false) {
    const gestures = unanswered.slice(asked, asked + 2000)
    const wait = restFrom + rest - performance.now()
    clearTimeout(timer)
    if (!gestures.length || (asked && !lifted)) return
    if (wait > 4 && !lifted) return void (timer = setTimeout(send, wait))
    asked += gestures.length
    messages++
    rest = 1000 * (await ask("gestures", {gestures}))
    restFrom = performance.now()
    asked -= gestures.length
    messages--
    for (const [kind, x, y] of unanswered.splice(0, gestures.length)) inked = kind === "down" || kind === "move" ? [x, y] : null
    if (shown.pen) repaint()
    send(unanswered.slice(asked).some(([kind]) => kind === "up"))
  }
  function emit(kind, x, y, more = 0) {
    if (kind === "down" && shown.pen) restFrom = performance.now() // its ink shows meanwhile
    const choices = kind === "down" ? chosen.splice(0).filter(({checked}) => checked).map(nameOf) : []
    unanswered.push(Object.assign([kind, x, y, more, 1 / surface.scale], {choices})) // which the browser stores, and JSON leaves out
    if (shown.pen || kind === "turn") repaint()
    queueMicrotask(() => send(kind === "up" && messages < MOST_ASKED))
  }
  const pointer = takePointer(surface, shown, emit, repaint)
  const isOwn = (event) => event.composedPath().includes(canvas) && (event.key?.startsWith("Arrow") ?? true)
  beforePress((event) => isOwn(event) || send(true), signal)
  addEventListener("click", (event) => chosen.push(...event.composedPath().filter(isRadio)), {capture: true, signal})

  listen(({layers, camera, ...changes}) => {
    // A number stands for the layer that had that place, and has not changed.
    if (layers) shown.layers = layers.map((layer) => (typeof layer === "number" ? shown.layers[layer] : layer)).filter(Boolean)
    if (camera && !pointer.drag && !unanswered.length) surface.camera = camera
    Object.assign(shown, changes)
    setText(hint, shown.hint ?? "")
    setText(caption, shown.caption ?? "")
    Object.assign(canvas, {ariaLabel: shown.name ?? model.label, className: shown.turns ? "turns" : shown.drags ? "drags" : ""})
    canvas.tabIndex = shown.turns || shown.keys ? 0 : -1
    repaint()
  })

  const sizes = new ResizeObserver(([{contentRect}]) => {
    Object.assign(surface, {width: contentRect.width, height: contentRect.height}).colours.clear()
    paint()
  })
  sizes.observe(canvas)
  film.canvases.add(canvas)
  film.addEventListener("change", paint, {signal})
  sharedBy(owner, `canvas ${model.key}`, () => ({})).canvas = canvas
  addEventListener("sdnlab:theme", () => {
    surface.colours.clear()
    repaint()
  }, {signal})
  signal.addEventListener("abort", () => {
    sizes.disconnect()
    film.canvases.delete(canvas)
  })
  ask("hello")

  /** Sends the gestures that a lost connection held up, each after pressing the radio buttons that came before it. */
  async function restore(saved) {
    while (saved.length) {
      const radios = [...descendants(labAround(root.host))].filter(isRadio)
      for (const name of saved[0].choices ?? []) radios.find((radio) => nameOf(radio) === name && !radio["checked"])?.click()
      const next = saved.findIndex((gesture, k) => k && gesture.choices?.length)
      await ask("gestures", {gestures: saved.splice(0, next < 0 ? saved.length : next)})
    }
  }
  return Object.assign(element("div", {className: "surface"}, canvas, hint, caption), {keeper: {rank: 2, save: () => unanswered, restore}})
}

export const render = component(build)
