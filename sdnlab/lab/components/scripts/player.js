// The Player. It plays and scrubs here, so Pause never waits for Python; and it tells Python where
// it is only after the last word was answered, so a slow browser is never sent more than it can use.

import {beforePress, component, element, labAround, newestOnly, pause, setText} from "sdnlab/component"
import {filmOf} from "sdnlab/film"
import {onKeys} from "sdnlab/keys"
import {record} from "sdnlab/video"

const TYPICAL = 180 // frames that the scrubber spans while the length of the run is unknown
const REPORT = [250, 1500] // milliseconds between two words to Python during play: more, if it is slow to answer

/** @param {Setting} setting */
export function build({model, document: owner, root, signal, ask, listen}) {
  const {rate, speeds} = model.esm_constants
  const film = filmOf(owner, model.key)
  /** The messages that made the film, for a new connection to make it again. */
  let history = []
  let [playing, order, timer, reported, recorder, ranOut] = [false, 0, null, 0, null, false]

  const button = (name, label, title, onclick) => element("button", {className: `icon-${name}`, ariaLabel: label, title, onclick})
  const play = button("play", null, "Space", toggle)
  const scrub = element("input", {type: "range", ariaLabel: "Time", min: "0", oninput: () => seek(scrub.valueAsNumber)})
  const clock = element("span", {className: "clock"})
  const speed = element("select", {ariaLabel: "Speed", title: "Speed (− and +)", onchange: () => report()}, ...speeds.map((value) => new Option(`${value}×`, value)))
  const fault = element("p", {className: "fault", role: "alert"})
  const bar = element(
    "div",
    {className: "controls", role: "group", ariaLabel: "Player"},
    play,
    button("reset", "Reset", "Back to the start (R)", () => seek(0)),
    button("back", "Step back", "One frame back (←)", () => seek(film.index - 1)),
    button("forward", "Step forward", "One frame on (→)", () => seek(film.index + 1)),
    scrub, clock, speed,
  )

  const last = () => film.frames.length - 1
  const isEmpty = () => history.length > 0 && !film.frames.length // before Python's first word, Play waits for it
  const ends = () => typeof film.frames.at(-1)?.end === "string"
  const finished = () => ends() && film.index === last()

  let [lag, isUnsent] = [0, false]
  function send() {
    isUnsent = false
    return ask("report", {order, playing, position: Math.floor(film.position), speed: Number(speed.value), recording: Boolean(recorder), ran_out: ranOut})
  }
  const sendInTurn = newestOnly(async () => {
    reported = performance.now()
    await send()
    lag = performance.now() - reported
    if (!playing) await pause(40)
  })
  function report() {
    isUnsent = true
    sendInTurn()
  }
  beforePress((event) => isUnsent && !event.repeat && !event.composedPath().includes(bar) && send(), signal)

  function show() {
    if (ends() || !film.frames.length) film.position = Math.min(film.position, Math.max(0, last()))
    if (isEmpty()) stop()
    setText(play, playing ? "Pause" : "Play")
    Object.assign(play, {className: `primary icon-${playing ? "pause" : "play"}`, disabled: isEmpty()})
    const most = Math.max(last(), ends() ? 0 : TYPICAL)
    Object.assign(scrub, {max: most, value: Math.floor(film.position), disabled: !film.frames.length})
    scrub.style.setProperty("--share", `${(100 * film.position) / (most || 1)}%`)
    const {time = 0, clock: words} = film.frames[film.index] ?? {}
    setText(clock, (scrub.ariaValueText = words || `t = ${time.toLocaleString("en", {maximumSignificantDigits: 3})}`))
    film.dispatchEvent(new Event("change"))
    recorder?.update()
  }

  function stop() {
    cancelAnimationFrame(timer)
    playing = false
    film.position = Math.round(film.position)
  }

  /** Pauses, at this frame. Python makes it if it is not there yet. */
  function seek(index, byItself = false) {
    stop()
    ranOut = byItself
    film.position = Math.max(0, index)
    show()
    recorder?.stop()
    recorder = null
    report()
  }

  function start() {
    stop()
    if (finished()) film.position = 0
    playing = true
    ranOut = false
    let before = performance.now()
    const tick = (now) => {
      const {index, position} = film
      const [passed, pace] = [Math.max(0, Math.min(0.1, (now - before) / 1000)), rate * Number(speed.value)]
      before = now
      film.position = Math.max(position, Math.min(position + (recorder?.allow(passed) ?? passed) * pace, last()))
      recorder?.advance((film.position - position) / pace, film.position >= last()) // a video leaves out the waits for Python
      if (finished()) return seek(last(), true)
      timer = requestAnimationFrame(tick)
      if (film.index !== index || Number(speed.value) < 1) show() // between frames, only slow motion is worth a paint
      else recorder?.update() // a video's frames need not begin where the film's do
      if (now - reported > Math.max(REPORT[0], Math.min(REPORT[1], 10 * lag)) / Math.max(1, Number(speed.value))) report()
    }
    timer = requestAnimationFrame(tick)
    show()
    report()
  }

  function toggle() {
    if (playing) seek(Math.round(film.position))
    else if (!isEmpty()) start()
  }

  listen((message, text) => {
    if ("fault" in message) {
      fault.textContent = message.fault
      return message.fault ? bar.append(fault) : fault.remove()
    }
    if (message.frames) {
      const {first, frames, kept} = message
      history = [...(first || kept ? history : []), text]
      if (!kept) film.frames.length = Math.min(first, film.frames.length)
      // A frame leaves out the fields that it shares with the one before.
      frames.forEach((frame, k) => (film.frames[first + k] = {...(k ? film.frames[first + k - 1] : {}), ...frame}))
    }
    if (message.speed) speed.value = message.speed
    if (message.position !== undefined) film.position = message.position
    order = message.order ?? order
    if (message.record) {
      show()
      recorder = record(message.record, film.canvases)
    }
    if (message.playing) start()
    else if (message.playing === false) seek(Math.floor(film.position))
    else if (!playing || !message.first) show()
    if (message.order) report()
  })

  onKeys(() => [bar, labAround(root.host), ...film.canvases], (event, target) => {
    const taken = event.key.startsWith("Arrow") ? '[type="range"], [type="radio"], [role="slider"]' : event.key === " " && 'a, button, [type="checkbox"], [type="file"]'
    if (event.ctrlKey || event.metaKey || event.altKey || target.matches(`select, ${taken || "select"}`)) return false
    const faster = (by) => {
      speed.selectedIndex = Math.max(0, Math.min(speeds.length - 1, speed.selectedIndex + by))
      report()
    }
    const action = {
      " ": toggle,
      arrowleft: () => seek(film.index - 1),
      arrowright: () => seek(film.index + 1),
      r: () => seek(0),
      "-": () => faster(-1),
      "+": () => faster(1),
      "=": () => faster(1),
    }[event.key.toLowerCase()]
    action?.()
    return Boolean(action)
  }, signal)
  signal.addEventListener("abort", stop)
  show()
  ask("hello")

  async function restore(saved) {
    if (saved.history.length < 2 && !saved.position) return
    for (const text of saved.history) await ask("recall", {text})
    await ask("resume", {position: saved.position})
  }
  return Object.assign(bar, {keeper: {rank: 1, save: () => ({history, position: film.index}), restore}})
}

export const render = component(build)
