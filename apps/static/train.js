// The Train lab: the set-up on the left, the network and its run in the middle, the model on the right.

import {cloudCard} from "./cards.js"
import {copy} from "./clipboard.js"
import {showConfidences} from "./confidences.js"
import {bytesOf, refresher, unpack} from "./connection.js"
import {$, element, setText} from "./dom.js"
import {send, takeFiles} from "./files.js"
import {notify} from "./notices.js"
import {specks} from "./paint.js"
import {download, saveTable} from "./saving.js"
import {ask, defaults, start, state, update, watch} from "./session.js"
import {colour, Stage} from "./stage.js"
import {decode, trace} from "./strokes.js"
import {exampleCards} from "./train-examples.js"
import {paintPicture, PICTURES} from "./train-picture.js"
import {followRun, run, showRun} from "./train-run.js"

const NETWORK = ["task", "data", "examples", "start", "trained", "block", "depth", "width", "batch", "points"]

let adopted = null // the run that a dropped model came after, and so stands in for
let triedFile = null // the name of the file that is being tried, in place of a drawing

const runKey = () => (adopted === run.key ? "" : run.key)
const hasModel = () => Boolean((run.picture && runKey()) || state.trained)
const orSay = (work) => () => work().catch((error) => notify("model", error.message))

// The data and the network

function showOutline({missing, summary, cards, layers, parameters, batch}) {
  setText($("data-summary"), missing ?? summary)
  $("samples").replaceChildren(...(state.data === "drawn" ? exampleCards() : cards.map(cloudCard)))
  const box = ({kind, name, width}) => {
    const block = element("div", {className: kind}, width ?? "?")
    block.style.height = `${22 + 8.5 * Math.log2(width ?? 2)}%`
    return element("li", {}, element("div", {}, block), element("span", {}, name))
  }
  $("layers").classList.toggle("tentative", Boolean(missing))
  $("layers").replaceChildren(...layers.map(box))
  const capped = batch && (batch[0] < state.batch || batch[1] < state.points) ? `; batches held to ${batch[0]} × ${batch[1]}` : ""
  setText($("parameters"), parameters ? `${parameters.toLocaleString("en")} parameters${capped}` : "")
}
const outline = refresher("outline", async () => showOutline(await ask("outline")))

/** A task comes with settings that suit it. */
const suiting = (task) => ({...defaults("data", "block", "batch", "points", "steps"), ...start.bundles[task], task})
$("task").addEventListener("change", () => update({...suiting(state.task), start: state.start === "own" ? "fresh" : state.start}))

takeFiles({
  sources: ["data"],
  axes: () => [],
  inUse: () => state.data === "file",
  offered: ({grouped}) => (grouped ? ["group"] : []),
  accept({suggested}) {
    const task = state.task === "flock" ? suiting("classifier") : {}
    if (state.data !== "file") update({...task, block: "all-pairs", points: 256, ...suggested, data: "file"})
    outline() // one file after another changes no setting
  },
  async model() {
    const {trained, task} = await ask("adopt")
    adopted = run.key
    update({...(task === state.task ? {} : suiting(task)), trained, start: "own"})
    notify("start", "Your model is loaded. Try it, open it in its lab, or press Start to train it further.")
    attempt()
  },
})

// The model

const picture = new Stage($("picture"), (stage) => run.picture && runKey() && paintPicture(stage, run.picture))

let rebuilt = null
const pad = new Stage($("pad"), (stage) => {
  stage.look(0, 0, 0.5)
  if (rebuilt) specks(stage, rebuilt.map((value) => value / 5), colour("accent"), {radius: 1.8})
  stage.lines(decode(state.drawing), 5, colour("text"))
})
pad.onDrag((event) => {
  triedFile = null
  return trace(pad, event, "drawing")
})
$("clear").onclick = () => {
  triedFile = null
  update({drawing: ""})
  attempt()
}

function showAnswer(answer) {
  rebuilt = answer?.rebuilt && unpack(answer.rebuilt)
  const idle = state.data === "drawn" ? "Draw, then add it to a class" : hasModel() ? "Draw to try it" : "Train, then draw to try it"
  showConfidences(answer?.classes ? answer : {classes: []}, "", answer?.problem ?? (rebuilt ? "Rebuilt in blue" : idle))
  setText($("pad-caption"), triedFile ?? "")
  pad.repaint()
}
const attempt = refresher("attempt", async () => {
  const action = triedFile ? "attempt_file" : "attempt"
  showAnswer(hasModel() && (state.drawing || triedFile) ? await ask(action, {key: runKey()}) : null)
})

$("try-file").onchange = orSay(async () => {
  const [file] = $("try-file").files
  await send(file, $("try-label"))
  $("try-file").value = ""
  await ask("keep_file", {key: runKey()})
  triedFile = file.name
  update({drawing: ""})
  attempt()
})
addEventListener("sdnlab:reconnected", () => (triedFile = null))

$("open-lab").onclick = orSay(async () => {
  const link = `apps?${new URLSearchParams(await ask("shelve", {key: runKey()}))}`
  if (!open(link)) location.assign(link)
})
$("download").onclick = orSay(async () => download("model.safetensors", new Blob([bytesOf(await ask("checkpoint", {key: runKey()}))])))
$("save-drawings").onclick = orSay(async () => saveTable("drawings.csv", [await ask("drawings")]))
$("copy-command").onclick = async () => (await copy(run.status.command, $("copy-command"))) || notify("model", run.status.command)

function showModel() {
  const [title, caption] = PICTURES[run.status?.task ?? state.task]
  setText($("picture-title"), title)
  setText($("picture-caption"), run.picture && runKey() ? caption : "It appears once training starts")
  for (const id of ["open-lab", "download", "try-file"]) $(id).disabled = !hasModel()
  $("copy-command").disabled = !run.status
  $("copy-command").title = run.status?.command ?? ""
  picture.repaint()
}

// The rest of the page follows the state.

function follow(touched) {
  if (touched(...NETWORK)) outline()
  if (touched("drawing", "data", "trained")) attempt()
  if (touched("task", "data", "steps")) showRun()
  for (const option of $("data").options) option.hidden = option.disabled = !start.offered[state.task].includes(option.value)
  for (const option of $("start-from").options) option.hidden = option.disabled = option.value === "own" && !state.trained
  showModel()
  pad.repaint()
}

watch(follow)
follow(() => false)
showOutline(start.outline)
attempt()
followRun((hasNewModel) => {
  showModel()
  if (hasNewModel) attempt()
})
