// The one player of every moving lab. It pulls frames in batches, and plays and scrubs them here,
// so Pause never waits for the server and a slow browser is never sent more than it asked for.

import {newestOnly, pack, unpack} from "./connection.js"
import {$, setText} from "./dom.js"
import {notify, settle} from "./notices.js"
import {ask, fillTrack, state, update} from "./session.js"

const RATE = 30 // frames a second at speed 1
const AHEAD = 45 // frames fetched ahead of the playhead, at speed 1
const TYPICAL = 180 // frames that the scrubber spans while the length of the run is unknown
const GLANCE = 15 // as in sdnlab/lab/rehearsal.py
const KEPT = 5 // frames that still play after a slider moves, while new ones are on their way

export class Player {
  /** Each has the fields that the server gave it, with `points` unpacked as `rows` and `tags` as `marks`. */
  frames = []
  /** The playhead, in frames; between two, it is fractional. */
  position = 0
  playing = false
  /** What the server said when the run stopped by itself. */
  end = null
  #run = 0
  #stale = false
  #stepping = false
  #timer = null

  /**
   * `show()` is called whenever the playhead, the frames or `playing` change. `clock(time)` writes
   * a time, and `request(last)` adds to the request for the frames after the last.
   */
  constructor(show, {clock = (time) => Math.round(time).toLocaleString("en"), request = () => ({})} = {}) {
    Object.assign(this, {show, clock, request})
    $("play").onclick = () => this.toggle()
    $("rewind").onclick = () => this.seek(0)
    $("back").onclick = () => this.step(-1)
    $("forward").onclick = () => this.step(1)
    $("scrub").oninput = () => this.seek($("scrub").valueAsNumber)
    addEventListener("keydown", (event) => this.#key(event))
  }

  get index() {
    return Math.floor(this.position)
  }
  get frame() {
    return this.frames[this.index]
  }
  /** The frame to measure: in play, one of every few, so that visitors share the server's answers. */
  get glanced() {
    return this.frames[this.index - (this.playing ? this.index % GLANCE : 0)]
  }
  get finished() {
    return Boolean(this.end) && this.index === this.frames.length - 1
  }

  /** Starts anew from a batch that holds the first frame, or from nothing. */
  load(batch) {
    this.#run++
    this.frames = []
    this.end = null
    if (batch) this.#append(batch)
    this.seek(0)
  }

  /** The settings changed, so the frames beyond the playhead no longer hold. */
  invalidate() {
    if (this.playing) this.#stale = true
    else this.#cut(0)
    this.#changed()
    if (this.playing) this.#pump()
  }

  toggle() {
    if (this.playing) return this.seek(Math.round(this.position))
    if (!this.frames.length) return
    if (this.finished) this.position = 0
    this.playing = true
    let last = performance.now()
    const tick = (now) => {
      const gone = Math.max(0, Math.min(0.1, (now - last) / 1000))
      const before = this.index
      last = now
      this.position = Math.min(this.position + gone * RATE * state.speed, this.frames.length - 1)
      this.playing = !(this.finished && !this.#stale)
      if (this.playing) this.#timer = requestAnimationFrame(tick)
      // Between frames, only slow motion is worth a paint.
      if (!gone || !this.playing || this.index !== before || state.speed < 1) this.#changed()
      this.#pump()
    }
    tick(last)
  }

  /** Pauses, at this frame. */
  seek(index) {
    cancelAnimationFrame(this.#timer)
    this.playing = this.#stepping = false
    if (this.#stale) this.#cut(1)
    this.position = Math.max(0, Math.min(index, this.frames.length - 1))
    this.#changed()
  }

  step(by) {
    const target = this.index + by
    this.seek(target)
    this.#stepping = target >= this.frames.length && !this.end
    if (this.#stepping) this.#pump()
  }

  #cut(kept) {
    this.#run++
    this.frames.length = Math.min(this.frames.length, this.index + 1 + kept)
    this.#stale = false
    this.end = null
  }

  #append({frames, tags, end = null}) {
    const marks = unpack(tags)
    for (const {points, ...rest} of frames) this.frames.push({...rest, rows: unpack(points), tags, marks})
    this.end = end
  }

  #pump = newestOnly(async () => {
    if (this.#stale) this.#cut(KEPT)
    const wanted = this.playing ? AHEAD * Math.max(1, state.speed) : Number(this.#stepping)
    if (this.end || !this.frames.length || this.frames.length - 1 - this.index >= wanted) return
    const run = this.#run
    try {
      const batch = await ask("frames", {...forServer(this.frames.at(-1)), ...this.request(this.frames.at(-1))})
      settle("player")
      if (run === this.#run) this.#append(batch)
      if (this.#stepping) this.step(1)
    } catch (error) {
      notify("player", error.message)
      this.seek(this.index)
    }
  })

  #changed() {
    setText($("play").lastElementChild, this.playing ? "Pause" : "Play")
    const [icon, href] = [$("play").querySelector("use").href, this.playing ? "#i-pause" : "#i-play"]
    if (icon.baseVal !== href) icon.baseVal = href
    $("play").disabled = !this.frames.length
    Object.assign($("scrub"), {max: Math.max(this.frames.length - 1, this.end ? 0 : TYPICAL), value: this.index})
    fillTrack($("scrub"))
    setText($("clock"), ($("scrub").ariaValueText = `t = ${this.clock(this.frame?.time ?? 0)}`))
    this.show()
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('select, textarea, [type="text"], dialog *')) return
    const arrow = event.key.startsWith("Arrow")
    if (arrow ? event.target.matches('[type="range"], [type="radio"]') : event.key === " " && event.target.matches('a, button, [type="checkbox"], [type="file"]')) return
    const faster = (by) => update({speed: $("speed").options[$("speed").selectedIndex + by]?.value ?? state.speed})
    const action = {
      " ": () => this.toggle(),
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      r: () => this.seek(0),
      "-": () => faster(-1),
      "+": () => faster(1),
      "=": () => faster(1),
    }[event.key.length === 1 ? event.key.toLowerCase() : event.key]
    if (!action) return
    event.preventDefault()
    action()
  }
}

/** A frame as the lab's actions take it. */
export const forServer = ({step, rows, tags}) => ({step, points: pack(rows), tags})
