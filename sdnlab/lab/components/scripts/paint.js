// Paints each kind of layer in layers.py on a stage's surface.

import {element} from "sdnlab/component"

/** A canvas with equal aspect, y up, and the colours of the page. */
export class Surface {
  /** What is always in view: a centre, and half the width and height. */
  view = [0, 0, 1, 1]
  /** Where a 3-D cloud is seen from, with z up: yaw and pitch. */
  camera = [0.7, 0.4]
  width = 0
  height = 0
  /** @type {Map<string, string>} */
  colours = new Map()

  /** @param {HTMLCanvasElement} canvas
   * @param {() => void} repaint is called when something that a painter waited for is ready */
  constructor(canvas, repaint) {
    this.repaint = repaint
    this.canvas = canvas
    this.context = canvas.getContext("2d")
  }

  /** Pixels to a unit of length. */
  get scale() {
    return Math.min(this.width / this.view[2], this.height / this.view[3]) / 2
  }
  left = (x) => this.width / 2 + (x - this.view[0]) * this.scale
  top = (y) => this.height / 2 - (y - this.view[1]) * this.scale

  /** One of the page's colours by name, or any CSS colour. */
  colour(name) {
    if (!this.colours.has(name)) this.colours.set(name, getComputedStyle(this.canvas).getPropertyValue(`--stage-${name}`).trim() || name)
    return this.colours.get(name)
  }

  /** The colour of row `i`: a shade between two whole numbers mixes their colours.
   * @param {Fields} layer */
  shader({colour, shades}) {
    const stops = [colour].flat().map((name) => this.colour(name))
    const known = []
    const mixed = (shade) => {
      const [from, to] = [Math.floor(shade), Math.ceil(shade)].map((k) => stops[k % stops.length])
      return from === to ? from : `color-mix(in srgb, ${to} ${100 * (shade % 1)}%, ${from})`
    }
    return (i) => {
      const step = shades ? Math.round(12 * shades[i]) : 0
      return (known[step] ??= mixed(step / 12))
    }
  }
}

/** Rows as the camera sees them: right, up, and nearness from −1 to 1; and their order, far to near.
 * @param {Surface} surface */
function projected({camera: [yaw, pitch], view}, points) {
  const seen = new Float32Array(points.length)
  for (let k = 0; k < points.length; k += 3) {
    const [x, y, z] = [points[k], points[k + 1], points[k + 2]]
    const away = y * Math.cos(yaw) - x * Math.sin(yaw)
    const near = (1.4 * (z * Math.sin(pitch) - away * Math.cos(pitch))) / view[3]
    seen.set([x * Math.cos(yaw) + y * Math.sin(yaw), z * Math.cos(pitch) + away * Math.sin(pitch), Math.max(-1, Math.min(1, near))], k)
  }
  return {seen, order: Array.from({length: points.length / 3}, (_, i) => i).sort((i, j) => seen[3 * i + 2] - seen[3 * j + 2])}
}

/** Rows of a position and a velocity in 3-D, as the camera sees them in 2-D.
 * @param {Surface} surface */
function flattened(surface, points, about) {
  const {seen} = projected(surface, points.map((value, k) => value - ((k % 6 < 3 && about?.[k % 6]) || 0)))
  return Object.assign(seen.filter((_, k) => k % 3 < 2), {shape: [points.shape[0], 4]})
}

/** A square picture of a cloud's density, and the place and length of its side.
 * @param {Fields} layer */
function densityImage({points, weights, blur, contrast}, ink) {
  const stride = points.shape[1]
  const box = [Infinity, Infinity, -Infinity, -Infinity]
  for (let k = 0; k < points.length; k++) {
    const axis = k % stride
    if (axis < 2) [box[axis], box[axis + 2]] = [Math.min(box[axis], points[k]), Math.max(box[axis + 2], points[k])]
  }
  const span = Math.max(box[2] - box[0], box[3] - box[1])
  blur ??= 0.035 * span || 1
  const [left, top, side] = [box[0] - blur, box[3] + blur, span + 2 * blur]
  const size = Math.round(Math.max(192, Math.min(720, (3.5 * side) / blur)))
  const [radius, density] = [Math.max(1, (blur * size) / side), new Float32Array(size * size)]
  for (let i = 0; i < points.shape[0]; i++) {
    const [cx, cy] = [((points[stride * i] - left) * size) / side, ((top - points[stride * i + 1]) * size) / side]
    for (let y = Math.max(0, Math.floor(cy - radius)); y < Math.min(size, cy + radius); y++) {
      for (let x = Math.max(0, Math.floor(cx - radius)); x < Math.min(size, cx + radius); x++) {
        density[y * size + x] += (weights?.[i] ?? 1) * Math.max(0, 1 - ((x + 0.5 - cx) ** 2 + (y + 0.5 - cy) ** 2) / radius ** 2) ** 2
      }
    }
  }
  const [peak, pixels] = [density.reduce((a, b) => Math.max(a, b)), new ImageData(size, size)]
  density.forEach((value, k) => (pixels.data[4 * k + 3] = 255 * (value / peak) ** 0.55 * contrast))
  const image = element("canvas", {width: size, height: size})
  const context = image.getContext("2d")
  context.putImageData(pixels, 0, 0)
  Object.assign(context, {globalCompositeOperation: "source-in", fillStyle: ink}).fillRect(0, 0, size, size)
  return {image, left, top, side, ink}
}

const densities = new WeakMap()
const pictures = new WeakMap()

/** Adds to the path the line through `count` rows of `points`, from the row `first`. */
function trace({context, left, top}, points, first, count) {
  context.moveTo(left(points[2 * first]) + 0.01, top(points[2 * first + 1])) // so that a tap leaves a dot
  for (let i = first; i < first + count; i++) context.lineTo(left(points[2 * i]), top(points[2 * i + 1]))
}

/** @type {Record<string, (surface: Surface, layer: Fields, film: import("sdnlab/film").Film) => void>} */
export const PAINTERS = {
  Points(surface, layer) {
    const {context, scale} = surface
    const {points, weights, edge, square, alpha} = layer
    const [n, stride] = points.shape
    const usual = Math.max(0.9, Math.min(4.5, (0.095 * Math.min(surface.width, surface.height)) / Math.sqrt(n)))
    const radius = layer.pixels ?? (layer.radius === null ? usual * layer.size : layer.radius * scale)
    const [shade, heaviest] = [surface.shader(layer), layer.unit_weight ?? weights?.reduce((a, b) => Math.max(a, b), 0)]
    const {seen, order} = stride === 3 ? projected(surface, points) : {seen: points, order: null}
    if (edge) Object.assign(context, {strokeStyle: surface.colour(edge), lineWidth: layer.edge_width})
    let ink = null
    for (let k = 0; k < n; k++) {
      const i = order?.[k] ?? k
      const [x, y, near] = [surface.left(seen[stride * i]), surface.top(seen[stride * i + 1]), order ? seen[3 * i + 2] : 0]
      if (weights?.[i] === 0) continue
      const size = Math.max(0.5, radius * (1 + 0.25 * near) * (weights ? Math.sqrt(weights[i] / heaviest) : 1))
      if (order) context.globalAlpha = alpha * (0.72 + 0.28 * near)
      if (shade(i) !== ink) context.fillStyle = ink = shade(i)
      if (square || size < 1.3) context.fillRect(x - size, y - size, 2 * size, 2 * size)
      else {
        context.beginPath()
        context.arc(x, y, size, 0, 2 * Math.PI)
        context.fill()
        if (edge) context.stroke()
      }
    }
  },

  Darts(surface, layer) {
    const {context} = surface
    const points = layer.points.shape[1] === 6 ? flattened(surface, layer.points, layer.about) : layer.points
    const [shade, n] = [surface.shader(layer), points.shape[0]]
    const size = Math.max(3.2, Math.min(8, 90 / Math.sqrt(n))) * Math.max(0.8, Math.min(surface.width, surface.height) / 520)
    // Setting a colour is slow, so rows are sorted by it: in short runs, so that no colour hides another.
    const order = Array.from({length: n}, (_, i) => i).sort((i, j) => Math.floor(i / 100) - Math.floor(j / 100) || layer.shades?.[i] - layer.shades?.[j] || 0)
    let ink = null
    for (const i of order) {
      const [x, y, vx, vy] = [surface.left(points[4 * i]), surface.top(points[4 * i + 1]), points[4 * i + 2], points[4 * i + 3]]
      const speed = Math.sqrt(vx * vx + vy * vy)
      const [u, v] = speed ? [(size * vx) / speed, (-size * vy) / speed] : [0, -size]
      if (shade(i) !== ink) context.fillStyle = ink = shade(i)
      context.beginPath()
      context.moveTo(x + 1.3 * u, y + 1.3 * v)
      context.lineTo(x - 0.8 * u + 0.55 * v, y - 0.8 * v - 0.55 * u)
      context.lineTo(x - 0.8 * u - 0.55 * v, y - 0.8 * v + 0.55 * u)
      context.fill()
    }
  },

  Lines(surface, {paths, colour, width, brush}) {
    surface.context.beginPath()
    if (Array.isArray(paths)) for (const path of paths) trace(surface, path, 0, path.length / 2)
    else for (let k = 0; k < paths.shape[0]; k++) trace(surface, paths, k * paths.shape[1], paths.shape[1])
    Object.assign(surface.context, {lineWidth: width + brush * surface.scale, strokeStyle: surface.colour(colour)}).stroke()
  },

  Arrows(surface, {points, vectors, colour, width, pixels}) {
    const {context} = surface
    context.beginPath()
    for (let k = 0; k < vectors.length; k += 2) {
      const stretch = pixels ? pixels / Math.hypot(vectors[k], vectors[k + 1]) : surface.scale
      const [u, v, barb] = [vectors[k] * stretch, -vectors[k + 1] * stretch, pixels ? 0.36 : 0.18]
      const [x, y] = [surface.left(points[k]) + u / 2, surface.top(points[k + 1]) + v / 2]
      if (!u && !v) continue
      context.moveTo(x - u, y - v)
      context.lineTo(x, y)
      context.moveTo(x - 0.33 * u - barb * v, y - 0.33 * v + barb * u)
      context.lineTo(x, y)
      context.lineTo(x - 0.33 * u + barb * v, y - 0.33 * v - barb * u)
    }
    Object.assign(context, {lineWidth: width, strokeStyle: surface.colour(colour)}).stroke()
  },

  Density(surface, layer) {
    const ink = surface.colour(layer.colour)
    if (densities.get(layer.points)?.ink !== ink) densities.set(layer.points, densityImage(layer, ink))
    const [{image, left, top, side}, shift] = [densities.get(layer.points), layer.shift ?? [0, 0]]
    surface.context.drawImage(image, surface.left(left + shift[0]), surface.top(top + shift[1]), side * surface.scale, side * surface.scale)
  },

  Trails(surface, layer, {frames, index}) {
    const {context} = surface
    const every = Math.ceil(index / 40)
    const past = [...frames.slice(0, index).filter((_, k) => k % every === 0).map((frame) => frame[layer.names.points]), layer.points]
    const [shade, [n, stride]] = [surface.shader(layer), layer.points.shape]
    context.lineWidth = 1
    for (let i = 0; i < Math.min(n, 150); i++) {
      context.beginPath()
      for (const rows of past) if (rows?.length > stride * i) context.lineTo(surface.left(rows[stride * i]), surface.top(rows[stride * i + 1]))
      Object.assign(context, {strokeStyle: shade(i)}).stroke()
    }
  },

  Labels(surface, layer) {
    const {context} = surface
    const [size, shade] = [parseFloat(getComputedStyle(surface.canvas).fontSize), surface.shader(layer)]
    Object.assign(context, {font: `700 ${0.85 * size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", lineWidth: 2})
    layer.texts.forEach((text, i) => {
      const [x, y] = [surface.left(layer.points[2 * i]), surface.top(layer.points[2 * i + 1])]
      const width = Math.max(1.4 * size, context.measureText(text).width + 0.7 * size)
      context.beginPath()
      context.roundRect(x - width / 2, y - 0.7 * size, width, 1.4 * size, size)
      Object.assign(context, {fillStyle: surface.colour("card"), strokeStyle: shade(i)}).fill()
      context.stroke()
      Object.assign(context, {fillStyle: surface.colour("text")}).fillText(text, x, y + 0.05 * size)
    })
  },

  Picture({context, left, top, repaint}, {url, corners}) {
    if (!pictures.has(corners)) pictures.set(corners, element("img", {onload: repaint, src: url}))
    const [image, [x0, y0, x1, y1]] = [pictures.get(corners), corners]
    if (image.naturalWidth) context.drawImage(image, left(x0), top(y1), left(x1) - left(x0), top(y0) - top(y1))
  },

  Spotlight({context, left, top, width, height}, {corners: [x0, y0, x1, y1]}) {
    const box = new Path2D()
    box.rect(left(x0), top(y0), left(x1) - left(x0), top(y1) - top(y0))
    const outside = new Path2D(box)
    outside.rect(0, 0, width, height)
    Object.assign(context, {fillStyle: "#0007", strokeStyle: "#fff", lineWidth: 2}).fill(outside, "evenodd")
    context.stroke(box)
  },

  Ground(surface, {colour}) {
    const {context, view, width, height, scale} = surface
    const step = 2 ** Math.ceil(Math.log2(50 / scale))
    const pitch = step * scale
    context.fillStyle = surface.colour(colour)
    for (let x = surface.left(Math.round(view[0] / step) * step) % pitch; x < width; x += pitch) context.fillRect(Math.round(x), 0, 1, height)
    for (let y = surface.top(Math.round(view[1] / step) * step) % pitch; y < height; y += pitch) context.fillRect(0, Math.round(y), width, 1)
  },
}
