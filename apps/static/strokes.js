// Strokes: arrays of [x, y]. Their text form is described in sdnlab/lab/strokes.py.

import {start, state, update} from "./session.js"

const ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

export function encode(strokes) {
  const pair = (value) => {
    const cell = Math.round(4095 * Math.max(0, Math.min(1, (value + 1) / 2)))
    return ALPHABET[cell >> 6] + ALPHABET[cell & 63]
  }
  return strokes.map((stroke) => stroke.flat().map(pair).join("")).join(".")
}

export function decode(text) {
  const value = (pair) => (64 * ALPHABET.indexOf(pair[0]) + ALPHABET.indexOf(pair[1])) / 2047.5 - 1
  const sample = (four) => [value(four), value(four.slice(2))]
  return text ? text.split(".").map((stroke) => stroke.match(/.{4}/g).map(sample)) : []
}

export const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1])

export const between = (a, b, share) => [a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])]

/** At most `most` samples: long strokes lose every other one, and then the oldest strokes go. */
export function limited(strokes, most) {
  while (strokes.reduce((sum, stroke) => sum + stroke.length, 0) > most) {
    strokes = strokes.some((stroke) => stroke.length > 8)
      ? strokes.map((stroke) => stroke.filter((_, i) => stroke.length <= 8 || i % 2 === 0 || i === stroke.length - 1))
      : strokes.slice(1)
  }
  return strokes
}

/**
 * A drag's handlers, which add a stroke to the setting `name`, or replace it if `fresh`.
 * `unit` is the length on the stage that 1 stands for, and `changes` go with the first sample.
 */
export function trace(stage, event, name, {unit = 1, fresh = false, changes = {}} = {}) {
  const sample = (event) => stage.place(event).map((value) => value / unit)
  const strokes = [...(fresh ? [] : decode(state[name])), [sample(event)]]
  const store = (more) => update({...more, [name]: encode(limited(strokes, start.maxSamples))})
  store(changes)
  return {
    move(next) {
      if (gap(sample(next), strokes.at(-1).at(-1)) * unit * stage.scale < 1.5) return
      strokes.at(-1).push(sample(next))
      store()
    },
  }
}

/** The strokes with a disc cut out of them, exactly, wherever their samples fall. */
export function cut(strokes, centre, radius) {
  const pieces = []
  for (const stroke of strokes) {
    let piece = gap(stroke[0], centre) >= radius ? [stroke[0]] : null
    for (let i = 1; i < stroke.length; i++) {
      const [a, b] = [stroke[i - 1], stroke[i]]
      const length = gap(a, b)
      if (!length) continue
      const nearest = ((centre[0] - a[0]) * (b[0] - a[0]) + (centre[1] - a[1]) * (b[1] - a[1])) / length ** 2
      const half = Math.sqrt(radius ** 2 - gap(between(a, b, nearest), centre) ** 2) / length // NaN on a miss
      const [enter, leave] = [nearest - half, nearest + half]
      if (enter < 1 && leave > 0) {
        if (piece && enter > 0) piece.push(between(a, b, enter))
        if (piece) pieces.push(piece)
        piece = leave < 1 ? [between(a, b, leave), b] : null
      } else {
        piece ??= [a]
        piece.push(b)
      }
    }
    if (piece) pieces.push(piece)
  }
  return pieces
}
