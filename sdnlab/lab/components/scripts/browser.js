// What only the browser can do for a lab: its link and theme, files, the clipboard and reconnecting.

import {component, descendants, element, labAround, newestOnly, pause, sharedBy} from "sdnlab/component"
import {send, takeFiles} from "sdnlab/files"
import {onKeys} from "sdnlab/keys"
import {address, longValues} from "sdnlab/link"
import {allKept, keep, keepFile, kept, keptFile, reconnect, savers, stored} from "sdnlab/reconnect"
import {savePicture, savePiece} from "sdnlab/saving"

const MOST_FILES = 20 // that go back to the server with a history
const PATIENCE = 15_000 // for a connection to show life after a sleep
const SILENCE = 5000 // after which a page says that it is waiting
const isReturning = stored("sdnlab returning") === location.search // by the top bar
if (isReturning) stored("sdnlab returning", null)

// Bokeh leaves a plot at its old size if its parent measured it first, as when a text beside it grows.
const plots = globalThis["Bokeh"].require("models/plots/plot_canvas").PlotView.prototype
const afterResize = plots.after_resize
plots.after_resize = function () {
  afterResize.call(this)
  if (this.layout && this.layout.bbox.height !== this.bbox.height) this.compute_layout()
}

/** Bokeh leaves sliders and checkboxes without names, and Panel has no way to give a role or a title. */
function nameControls(lab, hints, watch) {
  for (const part of descendants(lab)) {
    if (part.matches(".notices")) part.role = "alert"
    if (part.matches(".live")) part.ariaLive = "polite"
    const key = [...part.classList].find((name) => name in hints)
    const hint = hints[key]
    if (!hint) continue
    if (hint.watched) watch(part, key)
    if (hint.title) part.title = hint.title
    if (hint.role) Object.assign(part, {role: hint.role, ariaLabel: hint.name})
    else if (hint.name) part.shadowRoot.querySelector("[role=slider], input, select, button")?.setAttribute("aria-label", hint.name)
  }
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text)
    return true
  } catch {
    // A classroom's plain http has no clipboard API, but still has the copy command.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text)
      event.preventDefault()
    }
    document.addEventListener("copy", fill, {once: true})
    const copied = document.execCommand("copy")
    document.removeEventListener("copy", fill)
    return copied
  }
}

export const render = component(({model, document: owner, root, signal, ask, listen}) => {
  const notice = element("div", {className: "offline", hidden: true})
  const page = document.documentElement
  let [slot, settled] = [model.slot, null]
  const memory = () => `sdnlab ${location.pathname} ${slot}`
  /** @type {Fields} */
  const shown = {hints: {}, copies: {}}
  const files = new Map()
  const unsent = new Map() // the purpose of each file that the server does not have yet
  let [lab, linkTimer, saveTimer, copied, sending] = [null, null, null, null, Promise.resolve()]
  let isLeft = false // for another link, though the browser will call it a reload
  let hear = () => {} // called with each message from the server
  const whole = (text) => (text.startsWith("?") ? address(text) : text)

  // Python draws a chart only while it is on the screen.
  const [charts, inView] = [new WeakMap(), new Set()]
  const tellSeen = () => ask("seen", {charts: document.hidden ? [] : [...inView].map((part) => charts.get(part))})
  const sight = new IntersectionObserver((entries) => {
    for (const {target, isIntersecting} of entries) inView[isIntersecting ? "add" : "delete"](target)
    tellSeen()
  })
  const watch = (part, key) => charts.has(part) || (charts.set(part, key) && sight.observe(part))
  document.addEventListener("visibilitychange", () => inView.size && tellSeen(), {signal})

  function writeLink() {
    clearTimeout(linkTimer)
    linkTimer = null
    try {
      if (model.whole_page && shown.link) history.replaceState(null, "", whole(shown.link))
    } catch {
      linkTimer = setTimeout(writeLink, 1000) // over the browser's allowance: Safari's is 100 in 30 seconds
    }
  }

  function showTheme() {
    // A host page with light text is a dark one.
    const [red, green] = getComputedStyle(lab.parentElement ?? lab.getRootNode().host).color.match(/[\d.]+/g).map(Number)
    const around = page.dataset.theme ?? (red + green > 300 ? "dark" : "light")
    const theme = shown.theme && shown.theme !== "auto" ? shown.theme : around
    if (model.whole_page) page.dataset.theme = theme
    if (lab.dataset.theme === theme) return
    lab.dataset.theme = theme
    dispatchEvent(new Event("sdnlab:theme"))
    ask("dark", {dark: theme === "dark"})
  }

  listen(async ({copy: text, picture, save, go, held, keep: entry, move, ...changes}) => {
    hear()
    if (move) moveTo(move)
    Object.assign(shown, changes)
    if (changes.link && !linkTimer) {
      writeLink()
      linkTimer ??= setTimeout(writeLink, 700)
    }
    if (Object.keys(changes).some((key) => key === "history" || key.startsWith("step "))) {
      clearTimeout(saveTimer)
      saveTimer = setTimeout(saveHistory, 500) // for a copy of the tab, and a page that is killed unawares
    }
    if (changes.theme) showTheme()
    if (changes.device && model.whole_page) document.querySelector(".device").textContent = `on ${changes.device}`
    if (changes.hints) nameControls(lab, shown.hints, watch)
    if (changes.remembered) stored(memory(), changes.remembered)
    if (save) savePiece(save)
    if (picture) savePicture(picture.name, picture.stages.map((key) => sharedBy(owner, `canvas ${key}`, () => ({})).canvas))
    if (entry && !keep(entry)) ask("unkept")
    if (held) files.set(held.id, new File([held.content], "model.safetensors"))
    if (held) keepFile(held.id, files.get(held.id))
    if (go) writeLink() // so that Back finds the newest work
    if (go && !(go.beside && open(whole(go.link)))) location.assign(whole(go.link))
    if (text) ask("copied", {text: whole(text), done: (await copied) === text || (await copy(whole(text)))})
  })

  const keepers = () => [...descendants(lab)].flatMap(({keeper}) => keeper ?? []).sort((a, b) => a.rank - b.rank)

  const wholeHistory = () => ({...shown.history, steps: shown.history.steps.map((number) => shown[`step ${number}`])})

  /** In the tab's storage, which a page can still write as it goes. The oldest steps give way if it is full. */
  function saveHistory() {
    if (!model.served || settled !== slot) return // or it would write over a history that has not come back yet
    const saved = {...wholeHistory(), isLeft}
    const fits = (text) => stored(`${memory()} history`, text) === text
    while (!fits(JSON.stringify(saved)) && saved.index > 0) {
      const dropped = Math.ceil(saved.index / 2)
      Object.assign(saved, {steps: saved.steps.slice(dropped), index: saved.index - dropped})
    }
  }

  /** The files of the steps nearest to the present go first, since only so many go. */
  async function restore(saved, resume, is_back) {
    const nearest = [...saved.steps.entries()].sort(([a], [b]) => Math.abs(a - saved.index) - Math.abs(b - saved.index))
    const ids = new Set(nearest.flatMap(([, step]) => Object.values(step.files).map(([id]) => id)))
    const restoring = slot
    let room = (resume || is_back ? 2 : 0.2) * model.limit // a link's own page should not wait for large files
    for (const id of [...ids].slice(0, MOST_FILES)) {
      const file = files.get(id) ?? (await keptFile(id))
      if (!file || (room -= file.size) < 0) continue
      files.set(id, file)
      await send(ask, file, {id, purpose: "restore"}, model.limit)
    }
    if (slot === restoring) await ask("restore", {saved, resume, is_back, data_key: allKept()["training data"]})
  }

  /** Another lab has taken this one's place. The tab keeps each lab's history, as for a link. */
  async function moveTo({slot: next, title, route, resume}) {
    saveHistory()
    settled = null
    slot = next
    document.title = `${title} · sdnlab`
    for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href").endsWith(`=${route}`) ? "page" : null
    const saved = JSON.parse(stored(`${memory()} history`))
    // Bokeh misses a change to a box whose view it is still building.
    const [old, until] = [new Set(keepers()), Date.now() + PATIENCE]
    while (keepers().every((keeper) => old.has(keeper)) && Date.now() < until) await pause(20)
    if (slot !== next) return
    await ask("ready", {remembered: stored(memory())})
    if (saved && slot === next) await restore(saved, resume, true)
    if (slot === next) settled = next
  }

  function lose() {
    delete lab.dataset.connected
    delete page.dataset.connected
    lab.dataset.offline = ""
    Object.assign(notice, {hidden: false, role: "alert", textContent: "The server cannot be reached. Your drawings and files are kept here, and the lab keeps trying."})
    writeLink()
    reconnect()
  }

  /** A network can fall silent with the socket open. Nothing is lost then, but the answers on show are old. */
  const checkAnswers = newestOnly(async () => {
    await pause(1000) // so that a run of gestures costs the server little
    const isConnected = () => "connected" in lab.dataset
    if (!isConnected()) return
    const heard = Promise.race([ask("ping"), new Promise((resolve) => (hear = () => resolve(null)))]).then(() => true)
    if ((await Promise.race([heard, pause(SILENCE)])) || !isConnected()) return
    lab.dataset.waiting = ""
    Object.assign(notice, {hidden: false, ariaLive: "polite", textContent: "Waiting for the server. What you see may be out of date."})
    await heard
    delete lab.dataset.waiting
    notice.hidden = isConnected()
  })

  function upload(id, purpose) {
    unsent.set(id, purpose)
    sending = sending.then(() => send(ask, files.get(id), {id, purpose}, model.limit)).then(() => void unsent.delete(id))
  }

  async function begin() {
    while (!(lab = labAround(root.host))?.isConnected) await pause(20)
    takeFiles(lab, model.whole_page ? page : lab, (file, purpose) => {
      const id = `file ${Date.now()} ${Math.random()}`
      files.set(id, file)
      if (model.served && file.size <= model.limit) keepFile(id, file)
      upload(id, purpose)
      if (model.served) checkAnswers()
    }, signal)
    onKeys(() => [lab], ({ctrlKey, metaKey, shiftKey, key}) => {
      const order = (ctrlKey || metaKey) && {z: shiftKey ? "redo" : "undo", y: "redo"}[key.toLowerCase()]
      return Boolean(order && ask(order))
    }, signal)
    // Safari copies only during the click, so what is known already is copied then.
    lab.addEventListener("click", (event) => {
      const name = Object.keys(shown.copies).find((key) => event.composedPath().some((node) => node.classList?.contains(`copies-${key}`)))
      const text = shown.copies[name]
      copied = text ? copy(whole(text)).then((done) => done && text) : null
    })
    addEventListener("sdnlab:chosen-theme", () => ask("theme", {theme: (shown.theme = page.dataset.theme)}).then(showTheme), {signal})
    const naming = setInterval(() => nameControls(lab, shown.hints, watch), 700) // Bokeh renders a widget anew at times
    signal.addEventListener("abort", () => clearInterval(naming))

    owner.on_event("connection_lost", lose)
    addEventListener("pageshow", ({persisted}) => persisted && lose(), {signal})
    if (model.served) for (const type of ["pointerup", "keyup"]) addEventListener(type, checkAnswers, {signal, capture: true})
    // After a sleep the socket may look open, with nobody at its other end.
    document.addEventListener("visibilitychange", async () => {
      if (model.served && !document.hidden && (await Promise.race([ask("ping"), pause(PATIENCE).then(() => true)]))) lose()
    }, {signal})

    if (model.whole_page) {
      addEventListener("hashchange", () => {
        isLeft = true
        location.reload()
      }, {signal})
      if (Object.keys(longValues).length) ask("link", {link: longValues}) // nothing is answered before hello
    }
    await ask("hello")
    await ask("ready", {remembered: stored(memory())})
    const cut = (await kept)[slot]
    for (const [id, file] of cut?.files ?? []) files.set(id, file)
    // A page of the first release kept its present step as a snapshot, and the earlier ones as links.
    const earlier = cut?.snapshot && {format: 1, index: cut.past.length, steps: [...cut.past.map((link) => ({link, files: link.file ? cut.snapshot.files : {}})), cut.snapshot]}
    const saved = cut?.history ?? earlier ?? (model.served && JSON.parse(stored(`${memory()} history`)))
    const way = performance.getEntriesByType("navigation")[0]?.toJSON().type
    const resume = Boolean(cut) || Boolean(saved && (isReturning || (way === "reload" && !saved.isLeft)))
    // Until all is back the lab shows something else, which must be neither believed nor saved.
    Object.assign(notice, {hidden: !resume, textContent: "Getting your work back…"})
    lab.toggleAttribute("data-restoring", Boolean(resume))
    if (saved) await restore(saved, resume, way === "back_forward")
    for (const [k, keeper] of keepers().entries()) if (cut?.parts[k]) await keeper.restore(cut.parts[k])
    for (const [id, purpose] of cut?.unsent ?? []) upload(id, purpose)
    notice.hidden = true
    delete lab.dataset.restoring
    savers.add(() => [slot, {history: wholeHistory(), files: [...files], unsent: [...unsent], parts: keepers().map((keeper) => keeper.save())}])
    addEventListener("pagehide", saveHistory, {signal})
    settled = slot
    const tellKept = () => model.whole_page && ask("kept", {kept: allKept(), page: location.origin + location.pathname})
    await tellKept()
    for (const type of ["focus", "storage"]) addEventListener(type, (event) => event["oldValue"] || tellKept(), {signal}) // another tab may have opened a room
    lab.dataset.connected = page.dataset.connected = ""
  }
  begin()
  return notice
})
