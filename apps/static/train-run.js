// The visitor's job: its buttons, its progress and its curves. Its key and the curves of earlier
// runs are kept in this tab's storage, so a reload finds them again.

import {plot} from "./charts.js"
import {refresher} from "./connection.js"
import {$, figure, setText, stored} from "./dom.js"
import {notify, settle} from "./notices.js"
import {ask, state} from "./session.js"

const POLL = 350
const EARLIER = 6

const SCORES = {
  classifier: ["validation_accuracy", "Validation accuracy", true],
  vae: ["validation_w2", "Validation W₂", false],
  flock: ["validation_median_error", "Validation error", true],
  flow: ["validation_w2", "Validation W₂", false],
}

/** `key` is "" until a job starts. `status` is the server's last word on it, and `rows` its curve. */
export const run = {key: stored("job") ?? "", status: null, rows: [], picture: null}

let earlier = stored("earlier") ?? []
let order = ""
let timer = null
let changed = () => {}

const isLive = () => ["waiting", "training"].includes(run.status?.phase)
const isOpen = () => isLive() || run.status?.phase === "paused"

const poll = refresher("run", async () => {
  clearTimeout(timer)
  const [{key, rows}, given] = [run, order]
  order = ""
  timer = setTimeout(poll, 20 * POLL) // even a paused job must know that its page is there
  const status = key ? await ask("watch", {key, order: given, rows: rows.length}) : null
  if (key !== run.key) return
  if (!status) run.key = stored("job", "")
  Object.assign(run, {status, rows: [...rows, ...(status?.rows ?? [])], picture: status?.picture ?? run.picture})
  clearTimeout(timer)
  if (status) timer = setTimeout(poll, isLive() ? POLL : 20 * POLL)
  showRun()
  changed(Boolean(status?.picture))
})

function command(name) {
  order = name
  poll()
}

async function begin(paused) {
  try {
    const key = await ask("start", {paused})
    if (run.rows.length) earlier = stored("earlier", [...earlier, {task: run.status?.task, rows: run.rows}].slice(-EARLIER))
    Object.assign(run, {key: stored("job", key), status: null, rows: [], picture: null})
    settle("start")
    poll()
  } catch (error) {
    notify("start", error.message)
  }
}

/** `onChange(hasNewModel)` follows each word from the server. */
export function followRun(onChange) {
  changed = onChange
  $("go").onclick = () => (isLive() ? command("pause") : isOpen() ? command("resume") : begin(false))
  $("step").onclick = () => (isOpen() ? command("step") : begin(true))
  $("stop").onclick = () => command("stop")
  $("rate").addEventListener("change", () => isOpen() && poll())
  showRun()
  if (run.key) poll()
}

function headline({phase, step, steps, ahead, note}) {
  const done = `${step.toLocaleString("en")} of ${steps.toLocaleString("en")} steps`
  return {
    waiting: ahead ? `Waiting: ${ahead} ${ahead > 1 ? "runs are" : "run is"} ahead` : "Starting…",
    training: step ? `Training: ${done}` : "Preparing the data…",
    paused: `Paused at ${done}`,
    done: `Done. ${note}`,
    stopped: `Stopped at ${done}. ${note}`,
    failed: note,
  }[phase]
}

export function showRun() {
  const {status, rows} = run
  setText($("go").lastElementChild, isLive() ? "Pause" : isOpen() ? "Resume" : "Start")
  $("go").querySelector("use").href.baseVal = isLive() ? "#i-pause" : "#i-play"
  $("stop").disabled = !isOpen()
  $("done").value = status ? status.step / status.steps : 0
  $("phase").classList.toggle("warning", status?.phase === "failed")
  setText($("phase"), status ? headline(status) : "Ready: press Start")
  const chosen = (id, value) => $(id).querySelector(`[value="${value}"]`).text
  const isOther = status && (status.task !== state.task || status.data !== state.data)
  setText($("other-run"), isOther ? `This run is of another set-up: ${chosen("task", status.task)}, ${chosen("data", status.data)}.` : "")
  const left = status?.phase === "training" && `${Math.ceil((status.steps - status.step) * status.pace * 1.2)} s left`
  const pace = status?.pace && `${figure(1 / status.pace, 2)} steps a second on the ${status.device.toUpperCase().replace("CUDA", "GPU")}`
  setText($("pace"), [pace, left].filter(Boolean).join(" · "))

  const task = status?.task ?? state.task
  const [key, label, isShare] = SCORES[task]
  const others = earlier.filter((other) => other.task === task).flatMap((other) => [...other.rows, {}])
  const curve = (rows, key) => ({x: rows.map(({step}) => step ?? NaN), y: rows.map((row) => row[key] ?? NaN)})
  const x = [0, status?.steps ?? state.steps]
  plot("loss", {earlier: curve(others, "loss"), now: curve(rows, "loss"), held: curve(rows, "validation_loss")}, {x, y: rows.length ? [0] : [0, 1]})
  plot("score", {earlier: curve(others, key), now: curve(rows, key)}, {x, y: task === "classifier" ? [rows.length ? 0.8 : 0, 1] : rows.length ? [0] : [0, 1]})
  const last = rows.at(-1)
  setText($("score-label"), label)
  setText($("loss-now"), last ? figure(last.loss) : "")
  setText($("score-now"), !last ? "" : isShare ? `${(100 * last[key]).toFixed(1)}%` : figure(last[key]))
  setText($("chart-key"), [last?.validation_loss && "Dashed: validation loss.", others.length && "Grey: earlier runs."].filter(Boolean).join(" "))
}
