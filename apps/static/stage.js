// The stage: a canvas with equal aspect that shows 2-D and 3-D clouds and takes pointer drags.

let palette = null
const stages = new Set()
addEventListener("sdnlab:theme", () => {
  palette = null
  for (const stage of stages) stage.repaint()
})

/** A colour of lab.css, by its name there. */
export function colour(name) {
  palette ??= {}
  return (palette[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim())
}

/** The colour that is `share` of the way between two of the palette's. */
export function blend(from, to, share) {
  const channel = (name, k) => parseInt(colour(name).slice(1 + 2 * k, 3 + 2 * k), 16)
  return `rgb(${[0, 1, 2].map((k) => Math.round(channel(from, k) * (1 - share) + channel(to, k) * share))})`
}

export class Stage {
  /** What is always in view, with y up: a centre, and half the width and height. */
  view = {x: 0, y: 0, halfWidth: 1, halfHeight: 1}
  /** Where a 3-D cloud is seen from, with z up. Stages may share one. */
  camera = {yaw: 0.7, pitch: 0.4}
  #frame = null

  constructor(canvas, paint) {
    Object.assign(this, {canvas, paint, context: canvas.getContext("2d")})
    const sizes = new ResizeObserver(() => {
      if (canvas.isConnected) return this.paintNow()
      sizes.disconnect() // a card that has been replaced
      stages.delete(this)
    })
    sizes.observe(canvas)
    stages.add(this)
  }

  look(x, y, halfWidth, halfHeight = halfWidth) {
    this.view = {x, y, halfWidth, halfHeight}
    this.#measure()
  }

  repaint() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null
      this.paintNow()
    })
  }

  paintNow() {
    const {canvas, context} = this
    this.#measure()
    if (!this.width || !this.height) return
    const [width, height] = [this.width, this.height].map((side) => Math.round(side * devicePixelRatio))
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height})
    context.setTransform(width / this.width, 0, 0, height / this.height, 0, 0)
    context.clearRect(0, 0, this.width, this.height)
    context.lineCap = context.lineJoin = "round"
    context.save()
    this.paint(this)
    context.restore()
  }

  #measure() {
    this.width = this.canvas.clientWidth
    this.height = this.canvas.clientHeight
    /** Pixels to a unit of length. */
    this.scale = Math.min(this.width / this.view.halfWidth, this.height / this.view.halfHeight) / 2
  }

  left = (x) => this.width / 2 + (x - this.view.x) * this.scale
  top = (y) => this.height / 2 - (y - this.view.y) * this.scale

  /** The place under a pointer event. */
  place(event) {
    const box = this.canvas.getBoundingClientRect()
    return [
      this.view.x + (event.clientX - box.left - box.width / 2) / this.scale,
      this.view.y - (event.clientY - box.top - box.height / 2) / this.scale,
    ]
  }

  /** A 3-D point as the camera sees it: right, up, and towards the viewer. */
  project(x, y, z) {
    const {yaw, pitch} = this.camera
    const away = y * Math.cos(yaw) - x * Math.sin(yaw)
    return [
      x * Math.cos(yaw) + y * Math.sin(yaw),
      z * Math.cos(pitch) + away * Math.sin(pitch),
      z * Math.sin(pitch) - away * Math.cos(pitch),
    ]
  }

  /** Discs whose area follows their weight. In 3-D, farther ones are smaller and fainter. */
  dots({points, weights}, dimension, radius, fill) {
    const {context} = this
    const n = points.length / dimension
    const heaviest = weights?.reduce((a, b) => Math.max(a, b), 0)
    const places = Array.from({length: n}, (_, i) => {
      const point = points.subarray(dimension * i, dimension * (i + 1))
      return dimension === 3 ? [...this.project(...point), i] : [...point, 0, i]
    })
    if (dimension === 3) places.sort((a, b) => a[2] - b[2])
    for (const [x, y, depth, i] of places) {
      const near = dimension === 3 ? Math.max(-1, Math.min(1, (1.4 * depth) / this.view.halfHeight)) : 0
      const size = radius * (1 + 0.25 * near) * (weights ? Math.sqrt(weights[i] / heaviest) : 1)
      context.globalAlpha = dimension === 3 ? 0.72 + 0.28 * near : 1
      context.fillStyle = typeof fill === "function" ? fill(i) : fill
      context.beginPath()
      context.arc(this.left(x), this.top(y), Math.max(size * this.scale, 0.5), 0, 2 * Math.PI)
      context.fill()
    }
    context.globalAlpha = 1
  }

  /** Polylines of [x, y], `width` pixels wide. */
  lines(paths, width, stroke) {
    const {context} = this
    context.beginPath()
    for (const path of paths) {
      context.moveTo(this.left(path[0][0]) + 0.01, this.top(path[0][1])) // so that a tap leaves a dot
      for (const [x, y] of path) context.lineTo(this.left(x), this.top(y))
    }
    Object.assign(context, {lineWidth: width, strokeStyle: stroke}).stroke()
  }

  ring(x, y, radius, stroke, width = 1.2) {
    const {context} = this
    context.beginPath()
    context.arc(this.left(x), this.top(y), radius * this.scale, 0, 2 * Math.PI)
    Object.assign(context, {lineWidth: width, strokeStyle: stroke}).stroke()
  }

  /** `begin(event)` returns the drag's {move, end}, or nothing. One pointer drags at a time. */
  onDrag(begin) {
    const {canvas} = this
    let drag = null
    canvas.addEventListener("pointerdown", (event) => {
      // A pen takes over from a palm that touched first.
      if (event.button !== 0 || (drag && event.pointerType !== "pen")) return
      drag?.end?.()
      const handlers = begin(event)
      drag = handlers ? {id: event.pointerId, ...handlers} : null
      if (drag) canvas.setPointerCapture(event.pointerId)
    })
    canvas.addEventListener("pointermove", (event) => {
      if (drag?.id !== event.pointerId) return
      const all = event.getCoalescedEvents?.()
      for (const each of all?.length ? all : [event]) drag.move(each)
    })
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, (event) => {
        if (drag?.id !== event.pointerId) return
        drag.end?.()
        drag = null
      })
    }
  }

  /** Lets drags and arrow keys turn the camera, while the canvas has data-drag="turn". */
  makeTurnable() {
    const turning = () => this.canvas.dataset.drag === "turn"
    const turn = (right, down) => {
      this.camera.yaw -= right
      this.camera.pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, this.camera.pitch + down))
      for (const stage of stages) if (stage.camera === this.camera) stage.repaint()
    }
    this.onDrag((last) => turning() && {
      move(event) {
        turn((event.clientX - last.clientX) / 120, (event.clientY - last.clientY) / 120)
        last = event
      },
    })
    this.onArrows(([right, up]) => turn(0.1 * right, -0.1 * up), turning)
  }

  /** `step([right, up])` hears the arrow keys while the canvas has the focus and is `active()`. */
  onArrows(step, active = () => true) {
    this.canvas.addEventListener("keydown", (event) => {
      const way = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]}[event.key]
      if (!way || !active()) return
      event.preventDefault()
      event.stopPropagation()
      step(way)
    })
  }
}
