// The frames that a player holds, and its playhead. The player's stages draw from it.

import {sharedBy} from "sdnlab/component"

export class Film extends EventTarget {
  /** @type {Fields[]} */
  frames = []
  /** In frames. It is fractional between two, and may wait beyond the last. */
  position = 0
  /** @type {Set<HTMLCanvasElement>} */
  canvases = new Set()

  get index() {
    return Math.max(0, Math.min(Math.floor(this.position), this.frames.length - 1))
  }

  /** A field at the playhead. In slow motion it lies between two frames, if they are alike:
   * of one length, and with the same `NAME_ids` if they have that field. */
  field(name, smooth) {
    const [now, next] = [0, 1].map((ahead) => this.frames[this.index + ahead]?.[name])
    const share = this.position - this.index
    if (!smooth || !share || !(now instanceof Float32Array) || next?.length !== now.length) return now
    const [ids, nextIds] = [0, 1].map((ahead) => this.frames[this.index + ahead][`${name}_ids`])
    if (ids?.some((id, k) => id !== nextIds[k])) return now
    return Object.assign(now.map((value, k) => value + share * (next[k] - value)), {shape: next.shape})
  }
}

/** @returns {Film} */
export const filmOf = (document, key) => sharedBy(document, `film ${key}`, () => new Film())
